package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sagent/agent/internal/supervise"
	"sagent/internal/english"
	"sagent/internal/printable"
)

// These bound what is read of a child's standard output, and of its standard error.
const maxReportSize, maxComplaintSize = 4 << 20, 1 << 10

func (w *teamWatch) applyArgs() []string {
	return []string{
		"apply", w.File, "--for-daemon", "--fallback", w.Fallback,
		"--source", cmp.Or(w.Source, DefaultUsersSource), "--former-source", w.FormerSource,
		fmt.Sprint("--prune=", w.Prune), fmt.Sprint("--adopt=", w.Adopt),
	}
}

// run uses a child. A large file then costs the daemon no memory, a hung
// volume cannot stop it, and the child may run getent.
func (w *teamWatch) run(ctx context.Context, args ...string) UsersReport {
	command := supervise.Command{Path: ownExecutable, Argv: slices.Concat([]string{"sagent", "user"}, args, []string{"--json", "--root", w.root}), Env: w.env, Dir: "/"}
	var readers sync.WaitGroup
	var outputs [2][]byte
	null, err := os.Open(os.DevNull)
	stdio := [3]*os.File{null}
	for i, limit := range []int64{maxReportSize, maxComplaintSize} {
		var output *os.File
		if err == nil {
			output, stdio[i+1], err = os.Pipe()
		}
		if err == nil {
			readers.Go(func() {
				defer output.Close()
				outputs[i], _ = io.ReadAll(io.LimitReader(output, limit))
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
		return readReport(nil, nil, fmt.Sprintf("cannot start `sagent user %s`: %v", args[0], err))
	}
	defer context.AfterFunc(ctx, func() { child.Signal(syscall.SIGTERM) })()
	readers.Wait()
	var failure string
	if exit := child.Wait(); exit.Code() != 0 {
		failure = fmt.Sprintf("`sagent user %s` %s", args[0], exit)
	}
	return readReport(outputs[0], outputs[1], failure)
}

// readReport makes each text safe to show. failure is "" for a child that exited 0.
func readReport(stdout, stderr []byte, failure string) (r UsersReport) {
	if err := json.Unmarshal(stdout, &r); err != nil {
		r, failure = UsersReport{}, cmp.Or(failure, "cannot read the report of `sagent user`: "+err.Error())
	}
	if r.Error == "" && failure != "" {
		r.Error = strings.TrimSuffix(failure+": "+string(bytes.TrimSpace(stderr)), ": ")
	}
	r.Error, r.Hint, r.Problems, r.Warnings = oneLine(r.Error), oneLine(r.Hint), firstOf(r.Problems, maxShown), firstOf(r.Warnings, maxShown)
	for i, warning := range r.Warnings {
		r.Warnings[i] = oneLine(warning)
	}
	return r
}

func oneLine(text string) string { return printable.Line(strings.ReplaceAll(text, "\n", "; ")) }

// logChanges keeps a record of who was let in or shut out.
func (w *teamWatch) logChanges(r UsersReport) {
	for _, c := range r.Changes {
		w.log.Info("users: " + oneLine(strings.TrimSuffix(fmt.Sprintf("%s %s: %s", c.Action, c.Name, c.Detail), ": ")))
	}
	if r.ChangeCount > 0 {
		w.log.Info("users: Made " + english.Count(r.ChangeCount, "change") + ".")
	} else if r.Error == "" {
		w.log.Info("users: Nothing to change.")
	}
}
