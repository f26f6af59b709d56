//go:build e2e

package e2e

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

// terminal is alice at a shell on the login pod, with a real pseudo-terminal.
type terminal struct {
	t      testing.TB
	keys   io.WriteCloser
	screen *os.File
	unread string
	// device is the terminal's name on the login pod.
	device string
}

func (c cluster) terminal() *terminal {
	c.t.Helper()
	cmd := c.Laptop.Command(c.t.Context(), "env", "TERM=xterm", "ssh", "-tt", "-e", "none", "alice@login",
		"stty rows 24 cols 200; PATH=$PATH:"+utils+" PS1='login> ' exec sh -i")
	keys, err := cmd.StdinPipe()
	check(c.t, err)
	screen, theirs, err := os.Pipe()
	check(c.t, err)
	cmd.Stdout, cmd.Stderr = theirs, theirs
	check(c.t, cmd.Start())
	check(c.t, theirs.Close())
	s := &terminal{t: c.t, keys: keys, screen: screen}
	c.t.Cleanup(func() { _, _, _ = keys.Close(), cmd.Wait(), screen.Close() })
	s.sees("login> ")
	s.types("tty\n").sees("/dev/pts/")
	s.device = "/dev/pts/" + s.sees("\r")
	s.sees("login> ")
	return s
}

func (s *terminal) types(keys string) *terminal {
	s.t.Helper()
	_, err := io.WriteString(s.keys, keys)
	check(s.t, err)
	return s
}

// sees waits for a text, and returns what came between the last one and it.
func (s *terminal) sees(text string) string {
	s.t.Helper()
	check(s.t, s.screen.SetReadDeadline(time.Now().Add(time.Minute)))
	for buffer := make([]byte, 4096); ; {
		if before, after, found := strings.Cut(s.unread, text); found {
			s.unread = after
			return before
		}
		n, err := s.screen.Read(buffer)
		if s.unread += string(buffer[:n]); err != nil {
			s.t.Fatalf("waiting for %q: %v; the screen has\n%q", text, err, s.unread)
		}
	}
}

// endsWith waits for the login pod's prompt, and checks the last command's status.
func (s *terminal) endsWith(status string) (screen string) {
	s.t.Helper()
	screen = s.sees("login> ")
	s.types("echo \"status\"=$?\n").sees("status=")
	if got := s.sees("\r"); got != status {
		s.t.Errorf("the status is %s, want %s, after\n%q", got, status, screen)
	}
	s.sees("login> ")
	return screen
}
