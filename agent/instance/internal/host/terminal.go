package host

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// relay joins the pod's terminal to one of the host's. The pod's own would not
// do: it controls another session, and has no name on the host.
type relay struct {
	inner, master *os.File
	restore       func()
	ending        atomic.Bool
	drained       chan struct{}
}

// openTerminal runs on the host's thread.
func openTerminal() (*relay, error) {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	r := &relay{master: os.NewFile(uintptr(master), "/dev/ptmx"), drained: make(chan struct{})}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)); err == nil {
		r.inner, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return nil, errors.Join(err, r.master.Close())
	}
	return r, nil
}

func (h *Host) relayTerminal(in, out *os.File) (*relay, error) {
	r, err := onHost(h, openTerminal)
	if err != nil {
		return nil, err
	}
	outer, inner := int(in.Fd()), int(r.inner.Fd())
	// A terminal that keeps its default modes or size is still of use.
	if modes, err := unix.IoctlGetTermios(outer, unix.TCGETS); err == nil {
		_ = unix.IoctlSetTermios(inner, unix.TCSETS, modes)
	}
	resize := func() {
		if size, err := unix.IoctlGetWinsize(outer, unix.TIOCGWINSZ); err == nil {
			_ = unix.IoctlSetWinsize(inner, unix.TIOCSWINSZ, size)
		}
	}
	before, err := term.MakeRaw(outer)
	if err != nil {
		return nil, errors.Join(err, r.inner.Close(), r.master.Close())
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	resize()
	r.restore = func() { _ = term.Restore(outer, before) }
	go func() {
		for range resized {
			resize()
		}
	}()
	go func() { _, _ = io.Copy(r.master, in) }() // a hang-up is noticed elsewhere
	go r.show(out)
	return r, nil
}

// quiet is how long the last output may take, if something still holds the terminal open.
const quiet = 200 * time.Millisecond

// show reads on after out has failed, since a program that cannot write cannot end.
func (r *relay) show(out io.Writer) {
	defer close(r.drained)
	// Once the program has ended, no more than the terminal's buffer can be its output.
	for buffer, left := make([]byte, 32<<10), 256<<10; left > 0; {
		n, err := r.master.Read(buffer)
		if _, _ = out.Write(buffer[:n]); err != nil {
			return
		}
		if r.ending.Load() {
			left -= max(n, 1<<10)
			_ = r.master.SetReadDeadline(time.Now().Add(quiet))
		}
	}
}

// finish shows the last output, hangs up, and gives the pod's terminal its modes back.
func (r *relay) finish() {
	r.ending.Store(true)
	_, _ = r.inner.Close(), r.master.SetReadDeadline(time.Now().Add(quiet))
	<-r.drained
	_ = r.master.Close()
	r.restore()
}
