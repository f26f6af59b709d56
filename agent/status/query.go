package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"sagent/agent/internal/rundir"
	"sagent/internal/hint"
)

// Socket gives the status to whoever connects.
const Socket = rundir.Dir + "/status.sock"

// Query asks the daemon that runs on this machine. For one that is there but stuck, the error is os.ErrDeadlineExceeded.
func Query(ctx context.Context) (Status, error) {
	const stuck = "see its log, and check that it is neither stopped nor short of CPU"
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Socket)
	if errors.Is(err, syscall.EAGAIN) {
		return Status{}, hint.With(fmt.Errorf("the daemon takes no more connections on %s: %w", Socket, os.ErrDeadlineExceeded), stuck)
	} else if err != nil {
		return Status{}, hint.With(errors.New("no daemon answers on "+Socket),
			"run this in the container or on the host where `sagent daemon` runs")
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var s Status
	if err := json.NewDecoder(conn).Decode(&s); errors.Is(err, os.ErrDeadlineExceeded) {
		return s, hint.With(fmt.Errorf("the daemon did not answer: %w", os.ErrDeadlineExceeded), stuck)
	} else if err != nil {
		return s, hint.With(fmt.Errorf("the daemon did not answer: %w", err), "see its log")
	}
	return s, nil
}

// DaemonPID is 0 if no daemon answers, or if it runs outside the caller's pid namespace.
func DaemonPID() (pid int) {
	conn, err := net.DialTimeout("unix", Socket, time.Second)
	if err != nil {
		return 0
	}
	defer conn.Close()
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}
