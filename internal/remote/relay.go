package remote

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// relayOutput gives a child pipes for those of its outputs that are no files.
// Call finish after its exit. os/exec would wait for every process that has
// the pipes, or with WaitDelay drop output whose reader is slow.
func relayOutput(cmd *exec.Cmd) (finish func() error, err error) {
	var ends []func() error
	finish = func() (err error) {
		for _, end := range ends {
			err = errors.Join(err, end())
		}
		return err
	}
	for _, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		if _, isFile := (*stream).(*os.File); isFile {
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			return nil, errors.Join(err, finish())
		}
		to, copied := *stream, make(chan error, 1)
		*stream = w
		go func() { copied <- errors.Join(copyUntilDeadline(to, r), r.Close()) }()
		ends = append(ends, func() error {
			_, _ = w.Close(), r.SetReadDeadline(time.Now()) // r is closed already after a failed write
			return <-copied
		})
	}
	return finish, nil
}

// copyUntilDeadline then takes what is still in the pipe.
func copyUntilDeadline(to io.Writer, pipe *os.File) error {
	if _, err := io.Copy(to, pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if err := pipe.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	left, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)
	if err == nil {
		_, err = io.CopyN(to, pipe, int64(left))
	}
	return err
}
