package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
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

// visitScript always exits 0, since Slurm records a step's failure in the job's DerivedExitCode.
const (
	unanswered  = "no answer from "
	visitScript = `PATH=/usr/bin:/bin; program=$1; [ -x "$program" ] || program=$2; shift 2
timeout 30 "$program" "$@" || echo "` + unanswered + `$SLURMD_NODENAME" >&2`
)

// Run hands the step's output to read.
func (v OverlapStep) Run(ctx context.Context, read func(io.Reader) error) error {
	nodes := strconv.Itoa(v.Job.Nodes)
	args := []string{
		"--jobid=" + strconv.Itoa(v.Job.Leader), "--job-name=sagent-task-info", "--overlap", "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1",
		"--cpus-per-task=1", "--cpu-bind=none", "--mem=0", "--gres=none", "--mpi=none", "--kill-on-bad-exit=0", "--no-kill", "--wait=0",
		"--immediate=20", "--time=2", "--chdir=/", "--input=none", "--export=" + v.Mark + "=1", "--quiet",
	}
	if v.Job.Part != nil {
		args = append(args, "--het-group="+strconv.Itoa(*v.Job.Part))
	}
	cmd := command(ctx, "srun", slices.Concat(args, []string{"/bin/sh", "-c", visitScript, "sh"}, v.Programs[:], v.Args)...)
	var said complaints
	// Ctrl-C must not reach srun: the step ends by itself, and one that is killed has failed.
	cmd.Stderr, cmd.Env, cmd.SysProcAttr = &said, append(cmd.Env, v.Mark+"=1"), &syscall.SysProcAttr{Setpgid: true}
	if v.Job.UID != os.Getuid() {
		v.asOwner(cmd)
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
	switch silent, why := said.split(); {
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

// asOwner is for root. The owner can read that srun's environment and steer it,
// so it gets none of root's variables, groups, open files or terminal.
func (v OverlapStep) asOwner(cmd *exec.Cmd) {
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains([]string{v.Mark, "PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET"}, name)
	})
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	owner := &syscall.Credential{Uid: uint32(v.Job.UID), Gid: uint32(v.Job.GID)}
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true, Credential: owner}
}

// complaints keeps the start of srun's standard error.
type complaints struct{ text []byte }

func (c *complaints) Write(p []byte) (int, error) {
	c.text = append(c.text, p[:min(len(p), 1<<20-len(c.text))]...)
	return len(p), nil
}

// split returns the nodes that did not answer, and the first few other lines.
func (c *complaints) split() (nodes []string, why string) {
	var others []string
	for line := range strings.SplitSeq(strings.TrimSpace(string(c.text)), "\n") {
		if node, ok := strings.CutPrefix(line, unanswered); ok {
			nodes = append(nodes, node)
		} else if len(others) < 3 && !slices.Contains(others, line) {
			others = append(others, line)
		}
	}
	return nodes, strings.Join(others, "; ")
}
