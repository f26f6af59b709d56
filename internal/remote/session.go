package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"sagent/internal/hint"
	"sagent/internal/sshconfig"
)

func (c *Client) session(ctx context.Context, conn *ssh.Client, host sshconfig.Host, cmd Command) (int, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	cmd.Started()
	interval := c.AliveInterval
	if host.AliveInterval != nil {
		interval = *host.AliveInterval
	}
	if interval > 0 && host.AliveCount > 0 {
		go keepAlive(ctx, conn, interval, host.AliveCount, end)
	}

	err := c.run(conn, host, cmd, end)
	switch exit, exited := errors.AsType[*ssh.ExitError](err); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err == nil:
		return 0, nil
	case exited:
		return exit.ExitStatus(), nil
	case errors.As(err, new(*ssh.ExitMissingError)), errors.Is(err, io.EOF):
		return 0, hint.With(errors.New("the connection was lost"), "the command may have run, in whole or in part")
	}
	return 0, hint.With(fmt.Errorf("sshd did not run the command: %w", err), "see sshd's log on the node; MaxSessions and PermitTTY can refuse it")
}

func (c *Client) run(conn *ssh.Client, host sshconfig.Host, cmd Command, end context.CancelCauseFunc) error {
	s, err := conn.NewSession()
	if err != nil {
		return err
	}
	for _, entry := range host.Env {
		name, value, _ := strings.Cut(entry, "=")
		// Setenv would wait for each answer, and the server may drop any.
		if _, err := s.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{name, value})); err != nil {
			return err
		}
	}
	// The library's own copying would hang for good after a failed write.
	stdout, outErr := s.StdoutPipe()
	stderr, errErr := s.StderrPipe()
	stdin, inErr := s.StdinPipe()
	if err := errors.Join(outErr, errErr, inErr); err != nil {
		return err
	}
	input := cmd.Stdin
	if cmd.Terminal != nil {
		restore, err := attachTerminal(s, cmd.Terminal, c.config.Getenv("TERM"))
		if err != nil {
			return err
		}
		defer restore()
		input = &escapeReader{from: cmd.Terminal, escape: host.Escape}
	}
	if err := s.Start(cmd.Line); err != nil {
		return err
	}
	go copyInput(stdin, input, end)
	var copies sync.WaitGroup
	for _, stream := range []struct {
		to   io.Writer
		from io.Reader
	}{{cmd.Stdout, stdout}, {cmd.Stderr, stderr}} {
		copies.Go(func() {
			if _, err := io.Copy(stream.to, stream.from); err != nil {
				end(fmt.Errorf("cannot write the output: %w", err))
			}
		})
	}
	copies.Wait()
	return s.Wait()
}

// copyInput closes to only at the real end of from, which may be nil.
func copyInput(to io.WriteCloser, from io.Reader, end context.CancelCauseFunc) {
	for buffer := make([]byte, 32<<10); from != nil; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				break // the command has ended, or has closed its input
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			from = nil
		case errors.Is(err, errEscaped):
			end(err)
			return
		case err != nil:
			end(fmt.Errorf("cannot read the input: %w", err))
			return
		}
	}
	_ = to.Close() // it fails when the command has ended
}

func keepAlive(ctx context.Context, conn *ssh.Client, interval time.Duration, count int, end context.CancelCauseFunc) {
	patience := interval * time.Duration(count)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		silence := time.AfterFunc(patience, func() {
			end(hint.With(fmt.Errorf("it has not answered for %s", patience), "the node hangs or is cut off; the command may still run"))
		})
		_, _, err := conn.SendRequest("keepalive@openssh.com", true, nil)
		if silence.Stop(); err != nil {
			return
		}
	}
}
