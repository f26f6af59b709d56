package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/prometheus/procfs"
)

// runAsChild starts the program as a child, which stays in the pod's cgroup and PID namespace.
func (h *Host) runAsChild(ctx context.Context, p program) (int, error) {
	child, err := onHost(h, func() (*os.Process, error) {
		return os.StartProcess(p.path, p.argv, &os.ProcAttr{
			Dir: p.dir, Env: p.env, Files: p.stdio[:],
			Sys: &syscall.SysProcAttr{Setsid: true, Setctty: p.terminal},
		})
	})
	if err != nil {
		return 0, NotRun{fmt.Errorf("cannot run %q on the host: %w", p.path, errors.Unwrap(err)), 126}
	}
	var state *os.ProcessState
	ended := make(chan error, 1)
	go func() {
		var err error
		state, err = child.Wait()
		ended <- err
	}()
	all := sessionOf(child.Pid)
	select {
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		err = all.awaitOutput(ctx, p)
	}
	if err != nil || p.shell {
		all.stop()
	}
	if err != nil {
		return 0, err
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return state.ExitCode(), nil
}

// sessionOf goes by session, since job control and timeout(1) make process groups of their own.
func sessionOf(leader int) processTree {
	members := func() (pids []int) {
		all, _ := procfs.AllProcs() // the pod's /proc was readable a moment ago
		for _, p := range all {
			if stat, err := p.Stat(); err == nil && stat.Session == leader && stat.State != "Z" {
				pids = append(pids, p.PID)
			}
		}
		return pids
	}
	return processTree{"/proc", members, func(sig syscall.Signal) {
		for _, pid := range members() {
			_ = syscall.Kill(pid, sig) // it may just have ended
		}
	}}
}
