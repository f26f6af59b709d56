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

	"golang.org/x/sys/unix"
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
	stdout, err := memoryFile()
	if err != nil {
		return err
	}
	defer stdout.Close()
	stderr, err := memoryFile()
	if err != nil {
		return err
	}
	defer stderr.Close()
	// No pipes, which break if this process is interrupted: from 26.05, srun then kills its step.
	cmd.Stdout, cmd.Stderr = stdout, stderr
	// Ctrl-C must not reach srun: the step ends by itself, and one that is killed has failed.
	cmd.Env, cmd.SysProcAttr = append(cmd.Env, s.Mark+"=1"), &syscall.SysProcAttr{Setpgid: true}
	if s.Job.UID != os.Getuid() {
		runAs(cmd, uint32(s.Job.UID), uint32(s.Job.GID), s.Mark)
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot run srun: %w", err)
	}
	err = cmd.Wait()
	// The limits are for root, since the job's owner decides how large the files are.
	readErr := read(io.NewSectionReader(stdout, 0, 1<<30))
	complaints, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 1<<20)) // they only explain
	switch silent, why := splitStderr(string(complaints)); {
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

func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("srun", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot make a file for srun's output: %w", err)
	}
	return os.NewFile(uintptr(fd), "srun's output"), nil
}

// splitStderr returns the nodes that did not answer, and the first few other lines.
func splitStderr(text string) (nodes []string, why string) {
	var others []string
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		if node, ok := strings.CutPrefix(line, unanswered); ok {
			nodes = append(nodes, node)
		} else if len(others) < 3 && !slices.Contains(others, line) {
			others = append(others, line)
		}
	}
	return nodes, strings.Join(others, "; ")
}
