package accounts

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// replicasName is an empty file. Each running replica holds a read lock on it from the
// offset of the generation that its account files have. The kernel drops the lock of one that dies.
const replicasName = "replicas"

// Replica tells the other pods of a store which generation this one has.
type Replica struct {
	dir   string
	locks *os.File
}

// NewReplica opens nothing yet.
func NewReplica(dir string) *Replica { return &Replica{dir: dir} }

// StoreFile returns the file that changes with the store.
func (r *Replica) StoreFile() string { return filepath.Join(r.dir, storeName) }

// Reached says that this pod's account files have that generation.
func (r *Replica) Reached(generation int64) (err error) {
	if r.locks == nil {
		if r.locks, err = os.OpenFile(filepath.Join(r.dir, replicasName), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
			return err
		}
	}
	err = unix.FcntlFlock(r.locks.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: generation})
	if err != nil || generation == 0 {
		return err
	}
	return unix.FcntlFlock(r.locks.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Len: generation})
}

// Close drops the lock, so that no other pod waits for this one.
func (r *Replica) Close() { _ = r.locks.Close() }

// AwaitReplicas reports whether every running replica got the store's last
// change before ctx ended. They need the store's lock for that.
func (s *Store) AwaitReplicas(ctx context.Context) bool {
	f, err := s.dir.OpenLock(replicasName)
	if err != nil {
		return false
	}
	defer f.Close()
	for ; ctx.Err() == nil; time.Sleep(lockPoll) {
		behind := unix.Flock_t{Type: unix.F_WRLCK, Len: s.stored.generation}
		if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &behind); err != nil || behind.Type == unix.F_UNLCK {
			return err == nil
		}
	}
	return false
}
