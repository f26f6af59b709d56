// Package supervise does the work of PID 1: it starts children, reaps them
// and every orphan, and keeps services alive. It is the only owner of wait(2)
// in its process, so nothing there may use os/exec to run a program.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"

	"sagent/internal/hint"

	"golang.org/x/sys/unix"
)

// Reaper collects every child that exits and tells whoever waits for it. Call Start before all else.
type Reaper struct {
	// forkMu lets one fork of this process run at a time.
	forkMu sync.Mutex
	// mu is held around each wait and kill, so no signal reaches a reused process id.
	mu       sync.Mutex
	children map[int]*Process
	ping     chan struct{}
	services []*Service
	// While a fork has yet to name its process, unclaimed keeps the exits that may be that one's.
	forking   int
	unclaimed map[int]Exit
}

// Start reaps for the rest of the process's life. Outside PID 1
// it asks the kernel for the orphans of its descendants.
func (r *Reaper) Start() error {
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return hint.With(fmt.Errorf("cannot become a subreaper: %w", err), "allow prctl in the seccomp profile, or run the daemon as PID 1")
		}
	}
	r.children, r.unclaimed, r.ping = map[int]*Process{}, map[int]Exit{}, make(chan struct{})
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for {
			for r.reapOne() {
			}
			select {
			case <-exits:
			case <-r.ping:
			}
		}
	}()
	return nil
}

func (r *Reaper) reapOne() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
	if pid <= 0 {
		return errors.Is(err, unix.EINTR)
	}
	if p := r.children[pid]; p != nil {
		r.finish(p, Exit(status))
	} else if r.forking > 0 {
		r.unclaimed[pid] = Exit(status)
	}
	return true
}

func (r *Reaper) finish(p *Process, exit Exit) {
	delete(r.children, p.PID)
	p.exit = exit
	close(p.done)
}

// Alive reports whether the reaping loop answers before ctx ends.
func (r *Reaper) Alive(ctx context.Context) bool {
	select {
	case r.ping <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// adopt takes on a process that the kernel has handed to the daemon.
func (r *Reaper) adopt(pid int) (*Process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var info unix.Siginfo
	if err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); err != nil {
		return nil, fmt.Errorf("process %d is not a child of the daemon: %w", pid, err)
	}
	if p := r.children[pid]; p != nil {
		return p, nil
	}
	return r.track(pid), nil
}

func (r *Reaper) track(pid int) *Process {
	p := &Process{PID: pid, reaper: r, done: make(chan struct{})}
	r.children[pid] = p
	return p
}
