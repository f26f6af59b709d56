// Package supervise does the work of PID 1: it starts children, reaps them
// and every orphan, and keeps services alive. It is the only owner of wait(2)
// in its process, so nothing there may use os/exec to run a program.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"sagent/internal/hint"

	"golang.org/x/sys/unix"
)

// Reaper collects every child that exits and tells whoever waits for it.
type Reaper struct {
	// SwitchUser, if set before the first child starts, turns a command with a User
	// into one that takes that user's ids after it has started. A child that
	// takes them sooner still shares the daemon's memory, and the kernel then
	// closes the daemon's directory in /proc, even to a container's root.
	SwitchUser func(Command) Command

	// mu is held from fork to registration, and around each wait and kill, so
	// no status is lost and no signal reaches a reused process id.
	mu       sync.Mutex
	children map[int]*Process
	ping     chan struct{}
}

// NewReaper starts reaping for the rest of the process's life. Outside PID 1
// it asks the kernel for the orphans of its descendants.
func NewReaper() (*Reaper, error) {
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return nil, hint.With(fmt.Errorf("cannot become a subreaper: %w", err), "allow prctl in the seccomp profile, or run the daemon as PID 1")
		}
	}
	r := &Reaper{children: map[int]*Process{}, ping: make(chan struct{})}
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
	return r, nil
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
		delete(r.children, pid)
		p.exit = Exit(status)
		close(p.done)
	}
	return true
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

// Command is a program to run. No shell is involved.
type Command struct {
	Argv []string // Argv[0] is the program's path, unless Path is set
	Path string
	Env  []string
	Dir  string
	User *syscall.Credential // nil keeps the daemon's
	// Around, if set, must call fork once. The child inherits what the calling
	// thread has at that moment, such as its namespaces.
	Around func(fork func())
	// OOMScore, if set, is the child's oom_score_adj in place of the daemon's.
	OOMScore *int

	umask *int
}

func (r *Reaper) start(c Command, stdio [3]*os.File, sys syscall.SysProcAttr) (p *Process, err error) {
	if c.User != nil && r.SwitchUser != nil {
		c = r.SwitchUser(c)
	}
	if c.Around == nil {
		return r.fork(c, stdio, sys)
	}
	c.Around(func() { p, err = r.fork(c, stdio, sys) })
	return p, err
}

func (r *Reaper) fork(c Command, stdio [3]*os.File, sys syscall.SysProcAttr) (*Process, error) {
	path := c.Path
	if path == "" {
		path = c.Argv[0]
	}
	sys.Credential = c.User
	attr := &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Sys: &sys,
		Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()},
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.umask != nil {
		defer syscall.Umask(syscall.Umask(*c.umask))
	}
	if c.OOMScore != nil {
		defer lendOOMScore(*c.OOMScore)()
	}
	pid, err := syscall.ForkExec(path, c.Argv, attr)
	runtime.KeepAlive(stdio)
	if err != nil {
		return nil, &fs.PathError{Op: "cannot run", Path: path, Err: err}
	}
	return r.track(pid), nil
}

// lendOOMScore takes on a score for the length of a fork. Setting the child's
// afterwards would be too late for sshd, which notes its first one for its sessions.
func lendOOMScore(score int) (restore func()) {
	const file = "/proc/self/oom_score_adj"
	own, err := os.ReadFile(file)
	if err != nil || os.WriteFile(file, []byte(strconv.Itoa(score)), 0) != nil {
		return func() {}
	}
	return func() { _ = os.WriteFile(file, own, 0) }
}

// startPiped runs c in a session of its own, and returns its merged output.
func (r *Reaper) startPiped(c Command) (*Process, *os.File, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	output, input, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer input.Close()
	p, err := r.start(c, [3]*os.File{null, input, input}, syscall.SysProcAttr{Setsid: true})
	if err != nil {
		_ = output.Close()
		return nil, nil, err
	}
	return p, output, nil
}

// StartAttached runs c with the given streams and umask, in a process group of
// its own. If the daemon has a terminal's foreground, c takes it over.
func (r *Reaper) StartAttached(c Command, stdio [3]*os.File, umask int) (*Process, error) {
	c.umask = &umask
	sys := syscall.SysProcAttr{Setpgid: true}
	tty := int(stdio[0].Fd())
	if group, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP); err == nil && group == unix.Getpgrp() {
		sys.Foreground, sys.Ctty = true, tty
	}
	return r.start(c, stdio, sys)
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
