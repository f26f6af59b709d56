package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// runPlainly starts the program as a child, which stays in the pod's cgroup and PID namespace.
func (h *Host) runPlainly(ctx context.Context, p program) (int, error) {
	child, err := there(h, func() (*os.Process, error) {
		return os.StartProcess(p.path, p.argv, &os.ProcAttr{
			Dir: p.dir, Env: p.env, Files: p.stdio[:],
			Sys: &syscall.SysProcAttr{Setsid: true, Setctty: p.terminal},
		})
	})
	if err != nil {
		return 0, NotRun{fmt.Errorf("cannot run %q on the host: %w", p.path, errors.Unwrap(err)), 126}
	}
	stopped := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(stopped)
		stopGroup(child.Pid)
	})
	state, err := child.Wait()
	if !cancel() {
		<-stopped
	}
	if err != nil {
		return 0, err
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return state.ExitCode(), nil
}

// stopSignals end a command, an interactive shell, and either when it is suspended.
var stopSignals = []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT}

func stopGroup(leader int) {
	for _, sig := range stopSignals {
		_ = syscall.Kill(-leader, sig) // it fails once all are gone
	}
	if !within(grace, func() bool { return syscall.Kill(-leader, 0) != nil }) {
		_ = syscall.Kill(-leader, syscall.SIGKILL)
	}
}
