package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// OverlapStep is a step that runs once on each node of a job. It takes no CPU, memory
// or GPU from the job's own steps, and its end does not touch them. It runs as the job's owner.
type OverlapStep struct {
	Job Job
	// Mark is a variable that is set in the step and in its srun.
	Mark string
	// Programs are paths, of which the first that a node has is run with Args.
	Programs [2]string
	Args     []string
}

// stepScript always exits 0, since Slurm records a step's failure in the job's DerivedExitCode.
const (
	unanswered = "no answer from "
	stepScript = `PATH=/usr/bin:/bin; program=$1; [ -x "$program" ] || program=$2; shift 2
timeout 30 "$program" "$@" || echo "` + unanswered + `$SLURMD_NODENAME" >&2`
)

// Run hands the step's output to read.
func (s OverlapStep) Run(ctx context.Context, read func(io.Reader) error) error {
	nodes := strconv.Itoa(s.Job.Nodes)
	args := []string{
		"--jobid=" + strconv.Itoa(s.Job.Leader), "--job-name=sagent-task-info", "--overlap", "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1",
		"--cpus-per-task=1", "--cpu-bind=none", "--mem=0", "--gres=none", "--mpi=none", "--kill-on-bad-exit=0", "--no-kill", "--wait=0",
		"--immediate=20", "--time=2", "--chdir=/", "--input=none", "--export=" + s.Mark + "=1", "--quiet",
	}
	if s.Job.Part != nil {
		args = append(args, "--het-group="+strconv.Itoa(*s.Job.Part))
	}
	cmd := command(ctx, "srun", slices.Concat(args, []string{"/bin/sh", "-c", stepScript, "sh"}, s.Programs[:], s.Args)...)
	var stderr srunStderr
	// Ctrl-C must not reach srun: the step ends by itself, and one that is killed has failed.
	cmd.Stderr, cmd.Env, cmd.SysProcAttr = &stderr, append(cmd.Env, s.Mark+"=1"), &syscall.SysProcAttr{Setpgid: true}
	if s.Job.UID != os.Getuid() {
		runAs(cmd, uint32(s.Job.UID), uint32(s.Job.GID), s.Mark)
	}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("cannot run srun: %w", err)
	}
	readErr := read(output)
	_, _ = io.Copy(io.Discard, output) // srun must not block on what was not read
	err = cmd.Wait()
	switch silent, why := stderr.split(); {
	case readErr != nil:
		return readErr
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errors.New("srun did not finish in time")
	case err != nil:
		return fmt.Errorf("srun failed (%w): %q", err, why)
	case len(silent) > 0:
		return fmt.Errorf("it failed on %s: %q", FoldHosts(silent), why)
	}
	return nil
}

// srunStderr keeps the start of srun's standard error.
type srunStderr struct{ text []byte }

func (e *srunStderr) Write(p []byte) (int, error) {
	e.text = append(e.text, p[:min(len(p), 1<<20-len(e.text))]...)
	return len(p), nil
}

// split returns the nodes that did not answer, and the first few other lines.
func (e *srunStderr) split() (nodes []string, why string) {
	var others []string
	for line := range strings.SplitSeq(strings.TrimSpace(string(e.text)), "\n") {
		if node, ok := strings.CutPrefix(line, unanswered); ok {
			nodes = append(nodes, node)
		} else if len(others) < 3 && !slices.Contains(others, line) {
			others = append(others, line)
		}
	}
	return nodes, strings.Join(others, "; ")
}
