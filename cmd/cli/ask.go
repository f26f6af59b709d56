package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"sagent/internal/hint"
	"sagent/internal/textfile"
	"sagent/sshd/keys"
	"sagent/userctl"
)

// asker puts createuser's questions. A person at a terminal is asked again
// after a bad answer; for a pipe, that is an error.
type asker struct {
	in          *bufio.Reader
	fd          int
	out, errOut io.Writer
	person      bool
}

func newAsker(in *os.File, out, errOut io.Writer) asker {
	fd := int(in.Fd())
	return asker{bufio.NewReaderSize(in, 64<<10), fd, out, errOut, term.IsTerminal(fd)}
}

// line returns io.EOF only when nothing at all was left.
func (a asker) line() (string, error) {
	text, err := a.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", hint.With(errors.New("a line of input is longer than 64 KiB"), "give each answer on a line of its own")
	}
	if len(text) > 0 {
		err = nil
	}
	return strings.TrimRight(string(text), "\r\n"), err
}

// more reports whether input is waiting or comes at once, as the rest of a paste does.
func (a asker) more() bool {
	const pasteMillis = 200
	if a.in.Buffered() > 0 {
		return true
	}
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(a.fd), Events: unix.POLLIN}}, pasteMillis)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func (a asker) keys() ([]keys.Public, error) {
	for {
		fmt.Fprintln(a.out, "Enter SSH public key, or press ENTER to skip:")
		text, err := a.keyText()
		if err != nil {
			return nil, err
		}
		found, err := keys.Parse(text)
		if err == nil {
			return found, nil
		}
		if err = fmt.Errorf("cannot use that SSH key: %w", err); !a.person {
			return nil, err
		}
		printError(a.errOut, err, hint.Of(err))
	}
}

// keyText reads a whole paste or piped file, so that none of it is left for
// the shell. A first line that is empty skips, and takes nothing more.
func (a asker) keyText() ([]byte, error) {
	var text []byte
	for len(text) <= keys.MaxSize {
		chunk, err := a.in.ReadSlice('\n')
		text = append(text, chunk...)
		switch {
		case errors.Is(err, io.EOF):
			return text, nil
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return nil, fmt.Errorf("cannot read the SSH key: %w", textfile.Plain(err))
		case len(chunk) == len(text) && strings.TrimSpace(string(text)) == "" && !a.keyFollows():
			return nil, nil
		case !a.more():
			return text, nil
		}
	}
	return text, nil
}

// keyFollows tells a file that starts with a blank row from `yes ""`.
func (a asker) keyFollows() bool {
	waiting, _ := a.in.Peek(a.in.Buffered()) // never more than is there
	return strings.Contains(string(waiting), "AAAA") || strings.Contains(string(waiting), "BEGIN ")
}

func (a asker) gecos() (string, error) {
	var fields []string
	for _, question := range []string{"Full Name", "Room Number", "Work Phone", "Home Phone", "Other"} {
		fmt.Fprintf(a.out, "%s []: ", question)
		answer, err := a.line()
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		fields = append(fields, strings.TrimSpace(answer))
	}
	// adduser ends with this question, so a script's answers include one for it.
	fmt.Fprint(a.out, "Is the information correct? [Y/n] ")
	answer, _ := a.line() // the end of input is a yes
	if !a.person {
		fmt.Fprintln(a.out)
	}
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "n") {
		return a.gecos()
	}
	return strings.TrimSuffix(strings.Join(fields, ","), ","), nil
}

func (a asker) password() (hash string, err error) {
	ctx := context.Background()
	if a.person {
		// Ctrl-C must not leave the terminal without echo.
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
	}
	for {
		var first, second string
		if first, err = a.secret(ctx, "New password: "); err == nil {
			second, err = a.secret(ctx, "Retype new password: ")
		}
		if err != nil {
			return "", hint.With(errors.New("no password was given"), "give it twice, each time on a line of its own")
		}
		if hash, err = userctl.HashPassword(first); first != second {
			err = hint.With(errors.New("the passwords do not match"), "give the same one twice")
		}
		if err == nil || !a.person {
			return hash, err
		}
		printError(a.errOut, err, hint.Of(err))
	}
}

func (a asker) secret(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(a.errOut, prompt)
	defer fmt.Fprintln(a.errOut)
	if !a.person {
		return a.line()
	}
	state, err := term.GetState(a.fd)
	if err != nil {
		return "", err
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	var typed []byte
	done := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(a.fd)
		done <- err
	}()
	select {
	case err := <-done:
		return string(typed), err
	case <-ctx.Done():
		return "", errors.Join(ctx.Err(), term.Restore(a.fd, state))
	}
}
