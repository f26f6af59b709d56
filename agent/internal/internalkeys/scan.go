package internalkeys

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sagent/internal/passwd"
	"sagent/sshd/krl"
)

const (
	parallel = 16
	// maxThreads counts those that hang too, which must not use up the pod's process ids.
	maxThreads = 64
	// homeTime is how long one home may hold up the others.
	homeTime = 2 * time.Second
	// maxEntries bounds what is read of one directory of homes.
	maxEntries = 100_000
)

// Result is what one home has. The last of a scan has only Done and Unread.
type Result struct {
	// Home identifies the home and its reader.
	Home string            `json:"home,omitempty"`
	Keys []krl.Fingerprint `json:"keys,omitempty"`
	Done bool              `json:"done,omitempty"`
	// Unread counts the homes that failed or did not answer.
	Unread int `json:"unread,omitempty"`
}

type home struct {
	path     string
	uid, gid int
}

type scan struct {
	root    string
	slots   chan struct{}
	tasks   sync.WaitGroup
	threads atomic.Int32

	mu     sync.Mutex
	emit   func(Result)
	seen   map[home]bool
	unread int
}

// Scan emits a result for each home below root that has an internal key, one at a time. It
// covers the accounts in etc/passwd, and directory users' homes in the usual places.
func Scan(root string, emit func(Result)) error {
	users, err := passwd.Read(root)
	if err != nil {
		return err
	}
	s := &scan{root: root, slots: make(chan struct{}, parallel), emit: emit, seen: map[home]bool{}}
	// The newest accounts are last, and their keys are the ones not yet refused.
	for _, u := range slices.Backward(users) {
		if filepath.IsAbs(u.Home) {
			s.start(func() error { return s.read(home{filepath.Clean(u.Home), u.UID, u.GID}) })
		}
	}
	s.tasks.Wait()
	// The second round is for sssd's /home/DOMAIN/NAME.
	s.readHomesIn(s.readHomesIn([]string{"/home", "/opt/soperator-home"}))

	s.mu.Lock()
	defer s.mu.Unlock()
	s.emit = func(Result) {}
	emit(Result{Done: true, Unread: s.unread})
	return nil
}

// start runs task on a thread that ends with it, and stops waiting for one that hangs.
func (s *scan) start(task func() error) {
	s.slots <- struct{}{}
	s.tasks.Go(func() {
		defer func() { <-s.slots }()
		done := make(chan error, 1)
		go func() {
			defer s.threads.Add(-1)
			if s.threads.Add(1) > maxThreads {
				done <- os.ErrDeadlineExceeded
				return
			}
			runtime.LockOSThread()
			done <- task()
		}()
		select {
		case err := <-done:
			if err == nil {
				return
			}
		case <-time.After(homeTime):
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unread++
	})
}

// readHomesIn reads each directory in parents as a home of its owner's, and returns those that are root's.
func (s *scan) readHomesIn(parents []string) []string {
	var paths, roots []string
	add := func(to *[]string, path string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		*to = append(*to, path)
	}
	// A task that was given up on may still add to a list.
	finish := func(list *[]string) []string {
		s.tasks.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.Clone(*list)
	}
	for _, parent := range parents {
		s.start(func() error {
			dir, err := os.OpenFile(filepath.Join(s.root, parent), os.O_RDONLY|unix.O_DIRECTORY, 0)
			if err != nil {
				return unlessAbsent(err)
			}
			defer dir.Close()
			names, _ := dir.Readdirnames(maxEntries) // the next scan gets the rest
			for _, name := range names {
				add(&paths, filepath.Join(parent, name))
			}
			return nil
		})
	}
	for _, path := range finish(&paths) {
		s.start(func() error {
			var stat unix.Stat_t
			if err := unix.Stat(filepath.Join(s.root, path), &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
				return unlessAbsent(err)
			}
			if stat.Uid == 0 {
				add(&roots, path)
			}
			return s.read(home{path, int(stat.Uid), int(stat.Gid)})
		})
	}
	return finish(&roots)
}

func (s *scan) isNew(h home) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.seen[h]
	s.seen[h] = true
	return !seen
}

// read takes the owner's ids for the calling thread, since root may be squashed.
func (s *scan) read(h home) error {
	if !s.isNew(h) {
		return nil
	}
	open := func() (int, error) {
		return unix.Open(filepath.Join(s.root, h.path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	// As root first: the way to a home may be open only to one of its owner's other groups.
	dir, err := open()
	if os.Geteuid() == 0 {
		// If these fail, the reads are root's, which keysIn allows for.
		_, _, _ = unix.Setgroups(nil), unix.Setfsgid(h.gid), unix.Setfsuid(h.uid)
	}
	if err != nil {
		if dir, err = open(); err != nil {
			return unlessAbsent(err)
		}
	}
	defer unix.Close(dir) //nolint:errcheck // nothing was written
	keys, err := keysIn(dir)
	if len(keys) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.emit(Result{Home: fmt.Sprintf("%d:%q", h.uid, h.path), Keys: keys})
	}
	return err
}
