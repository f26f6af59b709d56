package jailfs

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sagent/agent/internal/mounttable"
	"sagent/internal/hint"
)

// Namespace is a copy of the container's mounts, with the jail's added. One
// thread lives in it for the rest of the process's life, and a process that
// this thread starts is in it too.
type Namespace struct {
	// Dir is the jail's directory, without symlinks.
	Dir string
	// Proc is the thread's directory in /proc.
	Proc  string
	calls chan func()
	// changes is the thread's mountinfo, on which poll(2) reports each change.
	changes int

	mu     sync.Mutex
	states []State
}

// State is a mount and what became of it.
type State struct {
	Mount
	Err   error // nil while it is mounted
	point string
	// source is Source without symlinks.
	source string
}

// Open mounts the jail. It fails only if the jail would be unsafe; see States for the rest.
func Open(s Spec) (n *Namespace, err error) {
	s.Dir = resolved(s.Dir)
	n = &Namespace{Dir: s.Dir, calls: make(chan func())}
	go n.serve(make(chan struct{}))
	n.Do(func() { err = n.build(s) })
	if err != nil {
		close(n.calls)
		return nil, err
	}
	return n, nil
}

// serve takes a thread for good. The main one will not do, since the process's
// namespace, which `kubectl exec` joins, is that thread's.
func (n *Namespace) serve(settled chan<- struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		other := make(chan struct{})
		go n.serve(other)
		<-other
		runtime.UnlockOSThread()
		return
	}
	close(settled)
	for call := range n.calls {
		call()
	}
}

// Do runs f in the namespace.
func (n *Namespace) Do(f func()) {
	done := make(chan struct{})
	n.calls <- func() { defer close(done); f() }
	<-done
}

// Root is a path by which root sees the jail with all its mounts, from outside the namespace.
func (n *Namespace) Root() string { return n.Proc + "/root" + n.Dir }

func (n *Namespace) build(s Spec) error {
	if err := detach(); err != nil {
		return err
	}
	thread, err := os.Readlink("/proc/thread-self")
	if err != nil {
		return hint.With(fmt.Errorf("cannot mount the jail: %w", err), "mount /proc")
	}
	n.Proc = "/proc/" + thread
	table, err := mounttable.Read(n.Proc)
	if err == nil {
		n.changes, err = unix.Open(n.Proc+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot read the container's mounts: %w", err), "mount /proc")
	}
	mounts, err := s.layout(table)
	if err != nil {
		return err
	}
	for _, m := range mounts {
		n.states = append(n.states, State{Mount: m, source: resolved(m.Source)})
	}
	if err := unix.Mount(n.Dir, n.Dir, "", rbind, ""); err != nil {
		return denied(fmt.Errorf("cannot mount %s: %w", n.Dir, err))
	}
	n.attachAll(n.states, func(State) bool { return true })
	for _, state := range n.states {
		if state.Err != nil && state.vital {
			return state.Err
		}
	}
	if err := ownProc(n.Dir); err != nil {
		return err
	}
	// Each copy of this namespace then gets the mounts that are made here later.
	if err := unix.Mount("", n.Dir, "", unix.MS_SHARED|unix.MS_REC, ""); err != nil {
		return denied(fmt.Errorf("cannot share the mounts below %s: %w", n.Dir, err))
	}
	return nil
}

// detach gives the thread mounts of its own. It still hears of new volumes, but nothing goes back.
func detach() error {
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, "")
	}
	if err != nil {
		return denied(fmt.Errorf("cannot make a mount namespace for the jail: %w", err))
	}
	return nil
}

func denied(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return hint.With(err, "run as root with the capability SYS_ADMIN, under an AppArmor profile that allows mounts")
	}
	return err
}

func (n *Namespace) attachAll(states []State, wanted func(State) bool) {
	defer unix.Umask(unix.Umask(0o022))
	var covers []State
	for i := range states {
		s := &states[i]
		if !wanted(*s) {
			continue
		}
		if s.point, s.Err = s.attach(n.Dir); s.Err != nil {
			s.Err = hint.With(fmt.Errorf("cannot mount %s in the jail: %w", s.Target, s.Err),
				"check that the source exists, and that the jail has room for a mount point of the same kind")
		} else if s.kind == cover {
			covers = append(covers, *s)
		}
	}
	// Only now, since other mounts needed their points in them. Nothing is lost if it fails.
	for _, c := range covers {
		_ = seal(n.Dir, c.Target, true, 0)
	}
}

// Mend mounts again what is missing, and returns the targets that are back. The
// kernel drops a mount when another pod replaces the file under it.
func (n *Namespace) Mend() (mended []string) {
	before := n.States()
	changed, err := unix.Poll([]unix.PollFd{{Fd: int32(n.changes), Events: unix.POLLPRI}}, 0)
	if err == nil && changed == 0 && !slices.ContainsFunc(before, func(s State) bool { return s.Err != nil }) {
		return nil
	}
	table, err := mounttable.Read(n.Proc)
	if err != nil {
		return nil
	}
	points := map[string]bool{}
	for _, e := range table {
		points[e.Point] = true
	}
	missing := func(s State) bool { return !points[s.point] }
	if !slices.ContainsFunc(before, missing) {
		return nil
	}
	after := slices.Clone(before)
	n.Do(func() { n.attachAll(after, missing) })
	for i, s := range after {
		if s.Err == nil && missing(before[i]) {
			mended = append(mended, s.Target)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.states = after
	return mended
}

// Shows returns the path in the jail to which a mount brings one of the container's, which has no symlinks.
func (n *Namespace) Shows(s State, own string) (path string, ok bool) {
	if s.kind != bind || s.Err != nil {
		return "", false
	}
	rest, ok := mounttable.Below(s.source, own)
	return strings.TrimPrefix(s.point, n.Dir) + rest, ok
}

// States returns every mount, as of Open or the last Mend. The result must not be changed.
func (n *Namespace) States() []State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.states
}
