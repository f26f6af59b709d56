package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"sagent/internal/hint"
)

const statusSocket = stateDir + "/status.sock"

// QueryStatus asks the daemon that runs on this machine. For one that is there but stuck, the error is os.ErrDeadlineExceeded.
func QueryStatus(ctx context.Context) (Status, error) {
	const stuck = "see its log, and check that it is neither stopped nor short of CPU"
	ctx, cancel := context.WithTimeout(ctx, 2*healthLimit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", statusSocket)
	if errors.Is(err, syscall.EAGAIN) {
		return Status{}, hint.With(fmt.Errorf("the daemon takes no more connections on %s: %w", statusSocket, os.ErrDeadlineExceeded), stuck)
	} else if err != nil {
		return Status{}, hint.With(errors.New("no daemon answers on "+statusSocket),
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

// serveStatus writes the status to whoever connects, and reads nothing from them.
func (d *daemon) serveStatus(l net.Listener) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(time.Second)
			continue
		}
		go func() {
			defer conn.Close()
			status := d.status(context.Background())
			_ = conn.SetWriteDeadline(time.Now().Add(healthLimit))
			_ = json.NewEncoder(conn).Encode(status)
		}()
	}
}

// answers tells a live socket from one that a dead server left.
func answers(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
