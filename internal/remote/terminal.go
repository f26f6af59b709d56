package remote

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// attachTerminal asks for a remote terminal like this one, and makes this one raw.
func attachTerminal(s *ssh.Session, tty *os.File, kind string) (restore func(), err error) {
	fd := int(tty.Fd())
	local, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return nil, err
	}
	modes := ssh.TerminalModes{ssh.VERASE: uint32(local.Cc[unix.VERASE]), ssh.IUTF8: min(local.Iflag&unix.IUTF8, 1)}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	width, height, _ := term.GetSize(fd) // 0 stands for not known
	var before *term.State
	if err = s.RequestPty(cmp.Or(kind, "dumb"), height, width, modes); err == nil {
		before, err = term.MakeRaw(fd)
	}
	if err != nil {
		signal.Stop(resized)
		return nil, err
	}
	go func() {
		for range resized {
			if width, height, err := term.GetSize(fd); err == nil {
				_ = s.WindowChange(height, width) // the session's end is noticed elsewhere
			}
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(fd, before)
	}, nil
}

var errEscaped = errors.New("you closed the connection")

// escapeReader ends at ssh's "~." after a newline, the one way out of a host that hangs.
type escapeReader struct {
	from          io.Reader
	escape        byte // 0 for none
	midLine, held bool
}

func (r *escapeReader) Read(out []byte) (int, error) {
	// A held escape may go out with these.
	in := make([]byte, min(len(out)-1, 4096))
	n, err := r.from.Read(in)
	passed := out[:0]
	for _, key := range in[:n] {
		switch {
		case r.held && key == '.':
			return len(passed), errEscaped
		case r.held && key != r.escape:
			passed = append(passed, r.escape)
		case !r.held && !r.midLine && key == r.escape && key != 0:
			r.held = true
			continue
		}
		passed, r.held, r.midLine = append(passed, key), false, key != '\r' && key != '\n'
	}
	return len(passed), err
}
