package agent

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sagent/agent/internal/supervise"
)

const (
	// maxShown bounds the problems and the warnings in the status, and maxLogged the changes in the log.
	maxShown  = 20
	maxLogged = 200
)

// userRun is what one `sagent user` command said.
type userRun struct {
	failure, hint      string // failure is "" after a success
	problems, warnings []string
}

func (w *teamWatch) applyArgs(file string) []string {
	return []string{
		"apply", file, "--source", cmp.Or(w.Source, DefaultUsersSource), "--former-source", w.FormerSource,
		fmt.Sprint("--prune=", w.Prune), fmt.Sprint("--adopt=", w.Adopt),
	}
}

// run uses a child. A large file then costs the daemon no memory, a hung
// volume cannot stop it, and the child may run getent.
func (w *teamWatch) run(ctx context.Context, args ...string) userRun {
	command := supervise.Command{Path: ownExecutable, Argv: slices.Concat([]string{"sagent", "user"}, args, []string{"--root", w.root}), Env: w.env, Dir: "/"}
	run := userRun{problems: []string{}, warnings: []string{}}
	var readers sync.WaitGroup
	null, err := os.Open(os.DevNull)
	stdio := [3]*os.File{null}
	for i, read := range []func(io.Reader){w.logChanges, func(r io.Reader) { run.readComplaints(r, w.File) }} {
		var output *os.File
		if err == nil {
			output, stdio[i+1], err = os.Pipe()
		}
		if err == nil {
			readers.Go(func() {
				defer output.Close()
				read(output)
				_, _ = io.Copy(io.Discard, output) // the child must never block on the rest
			})
		}
	}
	var child *supervise.Process
	if err == nil {
		child, err = w.reaper.StartAttached(command, stdio, 0o022)
	}
	for _, f := range stdio {
		_ = f.Close()
	}
	if err != nil {
		readers.Wait()
		run.failure = fmt.Sprintf("cannot start `sagent user %s`: %v", args[0], err)
		return run
	}
	defer context.AfterFunc(ctx, func() { child.Signal(syscall.SIGTERM) })()
	readers.Wait()
	if exit := child.Wait(); exit.Code() != 0 {
		run.failure = cmp.Or(run.failure, fmt.Sprintf("`sagent user %s` %s", args[0], exit))
	}
	return run
}

// logChanges keeps a record of who was let in or shut out. The last line sums them up.
func (w *teamWatch) logChanges(output io.Reader) {
	lines, count := bufio.NewScanner(output), 0
	var last string
	for lines.Scan() {
		if last, count = lines.Text(), count+1; count <= maxLogged {
			w.log.Info("users: " + last)
		}
	}
	if count > maxLogged {
		w.log.Info("users: " + last)
	}
}

func (run *userRun) readComplaints(output io.Reader, file string) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := lines.Text()
		if text, ok := strings.CutPrefix(line, "sagent: "); ok {
			run.failure = text
		} else if text, ok := strings.CutPrefix(line, "hint: "); ok {
			run.hint = text
		} else if text, ok := strings.CutPrefix(line, "Warning: "); ok && len(run.warnings) < maxShown {
			run.warnings = append(run.warnings, strings.TrimSuffix(text, "."))
		} else if text, ok := strings.CutPrefix(line, file+": "); ok && len(run.problems) < maxShown {
			run.problems = append(run.problems, text)
		}
	}
}
