package fleet

import (
	"errors"
	"io"
	"sync"
	"time"
)

// stallGrace is how long a job may still write after its time limit.
const stallGrace = time.Second

var errStalled = errors.New("its reader has stalled")

// Stall lets a time limit end a write that its reader does not take. A nil one changes nothing.
type Stall struct {
	once   sync.Once
	gaveUp chan struct{}
}

// NewStall returns nil if there is no time limit.
func NewStall(timeout time.Duration) *Stall {
	if timeout == 0 {
		return nil
	}
	return &Stall{gaveUp: make(chan struct{})}
}

// giveUp is for a job that is past its limit and has not returned, since it is writing.
func (s *Stall) giveUp() {
	if s != nil {
		s.once.Do(func() { close(s.gaveUp) })
	}
}

// Guard returns a writer that waits for w only briefly once a job is stuck.
func (s *Stall) Guard(w io.Writer) io.Writer {
	if s == nil {
		return w
	}
	return &guarded{stall: s, to: w}
}

type guarded struct {
	stall *Stall
	to    io.Writer

	mu sync.Mutex
	// data is a copy, since a write that is given up goes on.
	data    []byte
	stalled bool
}

func (g *guarded) Write(data []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stalled {
		return 0, errStalled
	}
	g.data = append(g.data[:0], data...)
	written := make(chan error, 1)
	go func() {
		_, err := g.to.Write(g.data)
		written <- err
	}()
	var limit <-chan time.Time
	for gaveUp := g.stall.gaveUp; ; {
		select {
		case err := <-written:
			if err != nil {
				return 0, err
			}
			return len(data), nil
		case <-gaveUp:
			gaveUp, limit = nil, time.After(stallGrace)
		case <-limit:
			g.stalled = true
			return 0, errStalled
		}
	}
}
