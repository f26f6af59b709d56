package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"sagent/agent/instance/internal/host"
	"sagent/internal/hint"
)

func enter(hostProc string) (*host.Host, error) {
	if os.Geteuid() != 0 {
		return nil, hint.With(errors.New("only root can enter the host"), "run this with sudo")
	}
	h, err := host.Enter(hostProc)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the host: %w", err)
	}
	return h, nil
}

// CheckHost runs on a worker, as root, and returns where it sees the host's
// /proc. It enters the host's namespaces on one thread, and does nothing there.
func CheckHost(hostProc string) (string, error) {
	h, err := enter(hostProc)
	if err != nil {
		return "", err
	}
	defer h.Close()
	return h.Proc, nil
}

// Enter runs on a worker, as root, and carries out r with this process's
// streams. It returns the status to exit with, also with an error. The program
// is stopped on a signal, when nobody reads its output any more, and when
// the process session, if not 0, has gone.
func Enter(r Request, session int, warn func(error)) (int, error) {
	ctx, hangUp := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE)
	defer hangUp()
	h, err := enter(r.HostProc)
	if err != nil {
		return NotReached, err
	}
	defer h.Close()
	// The watch has a context of its own, so that a later signal is still caught.
	ctx, lost := context.WithCancel(ctx)
	defer lost()
	go func() {
		awaitDisconnect(ctx, session)
		lost()
	}()
	status, err := h.Run(ctx, host.Entry{
		Command: r.Command, Argv: r.Argv, User: cmp.Or(os.Getenv("SUDO_USER"), "root"), From: r.From,
		Stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, Env: os.Environ(), Warn: warn,
	})
	if notRun, ok := errors.AsType[host.NotRun](err); ok {
		return notRun.Status, err
	} else if ctx.Err() != nil {
		return 128 + int(syscall.SIGHUP), nil
	} else if err != nil {
		return NotReached, err
	}
	return status, nil
}

// awaitDisconnect returns when the SSH connection is gone. Without a terminal sshd
// sends no signal and only closes its pipes, and a sudo that logs output hides even that.
func awaitDisconnect(ctx context.Context, session int) {
	for ctx.Err() == nil {
		// With no events asked for, poll reports only errors and hang-ups.
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdout)}, {Fd: int32(unix.Stderr)}}, 500); n > 0 {
			return
		}
		if session > 0 && errors.Is(unix.Kill(session, 0), unix.ESRCH) {
			return
		}
	}
}
