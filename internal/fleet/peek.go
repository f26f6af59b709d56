package fleet

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Peek reads f's content and leaves it there. Nothing tells input that is meant
// for the command from that of a `while read` loop around it, and this suits both.
// A pipe is left alone until it is full, and a socket or a device not at all.
func Peek(f *os.File) io.Reader {
	info, err := f.Stat()
	if err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return &pipePeeker{pipe: f}
	}
	if err != nil || !info.Mode().IsRegular() {
		return f
	}
	start, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return f
	}
	size := info.Size() - start
	if info.Size() == 0 { // as all files of /proc say
		size = math.MaxInt64 - start
	}
	return io.NewSectionReader(f, start, max(size, 0))
}

const (
	// maxPipeSize is the largest pipe that any user may ask for.
	maxPipeSize  = 1 << 20
	longestPause = 20 * time.Millisecond
)

type pipePeeker struct {
	pipe *os.File
	// seen is what the pipe held at the last look, of which Read has returned the first given bytes.
	seen  []byte
	given int
	// then is the rest, once the pipe is full or will get no more.
	then io.Reader
}

func (p *pipePeeker) Read(out []byte) (int, error) {
	// It polls, since the kernel calls a pipe readable for as long as it holds anything.
	for pause := time.Duration(0); p.given == len(p.seen) && p.then == nil; pause = min(2*pause+time.Millisecond, longestPause) {
		time.Sleep(pause)
		if err := p.look(); err != nil {
			return 0, err
		}
	}
	if p.given == len(p.seen) {
		return p.then.Read(out)
	}
	n := copy(out, p.seen[p.given:])
	p.given += n
	return n, nil
}

func (p *pipePeeker) look() error {
	fd := int(p.pipe.Fd())
	// In this order, so that nothing is written between the count and the end.
	ended := hasEvent(fd, unix.POLLHUP)
	held, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
	if err != nil {
		return err
	}
	if held != len(p.seen) {
		content, full, err := copyOfPipe(fd)
		switch {
		case err != nil:
			return err
		case !bytes.HasPrefix(content, p.seen): // another process reads it, so it is not the command's
			ended = true
		case full:
			p.then = p.pipe
			_, err := io.CopyN(io.Discard, p.pipe, int64(len(p.seen)))
			return err
		default:
			p.seen = content
		}
	}
	if ended {
		p.then = bytes.NewReader(nil)
	}
	return nil
}

// copyOfPipe also reports whether a writer would have to wait.
func copyOfPipe(fd int) (content []byte, full bool, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, false, err
	}
	from, to := os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe")
	defer from.Close()
	// Where either cannot grow, the copy is full sooner, which loses nothing.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxPipeSize)
	if size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); err == nil {
		_, _ = unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, size)
	}
	if _, err = unix.Tee(fd, ends[1], math.MaxInt32, unix.SPLICE_F_NONBLOCK); errors.Is(err, unix.EAGAIN) {
		err = nil
	}
	full = !hasEvent(ends[1], unix.POLLOUT)
	if err = errors.Join(err, to.Close()); err != nil {
		return nil, false, err
	}
	content, err = io.ReadAll(from)
	return content, full, err
}

func hasEvent(fd int, event int16) bool {
	for {
		fds := []unix.PollFd{{Fd: int32(fd), Events: event}}
		if _, err := unix.Poll(fds, 0); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents&event != 0
		}
	}
}
