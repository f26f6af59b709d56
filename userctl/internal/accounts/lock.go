package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sagent/internal/hint"
	"sagent/userctl/internal/disk"
)

const (
	// lockWait is that of lckpwdf(3). It starts anew while the holder shows progress, up to longestWait.
	lockWait    = 15 * time.Second
	longestWait = 15 * time.Minute
	lockPoll    = 5 * time.Millisecond

	pwdLock = ".pwd.lock"
)

// Lock is lckpwdf's lock. The kernel drops it when its holder dies, in
// whichever pod, so there is never a stale one to break.
type Lock []*os.File

// TakeLock waits for its turn, for longer while busy reports that the holder is at work.
func TakeLock(ctx context.Context, root *disk.Dir, busy func() bool) (Lock, error) {
	dir, passwd, err := root.Locate("/etc/passwd")
	if err != nil {
		return nil, explain(err)
	}
	defer dir.Close()
	// With a change under way, a rename on NFS may have taken passwd away.
	if _, err := dir.Stat(passwd); err != nil && !busy() {
		return nil, explain(err)
	}
	var last disk.Info
	progress := func() bool {
		before := last
		last, _ = dir.Stat(passwd)
		return !last.Is(before) || busy()
	}
	var held Lock
	// Pods that mount single files share only those, so they are locked too. Any user
	// can take a read lock on passwd, which await ignores, but none on shadow.
	for _, name := range []string{pwdLock, "shadow", passwd} {
		if info, _ := dir.Stat(name); name != pwdLock && (!info.IsFile() || !dir.IsMount(name)) {
			continue // NFS renames a file that is open before it replaces it, so that for a moment there is none
		}
		f, err := dir.OpenLock(name)
		if (name != pwdLock && errors.Is(err, unix.EACCES)) || IsFull(err) {
			continue // a rename can still replace it, and a full volume must not stop a lock
		} else if err != nil {
			held.Release()
			return nil, hint.With(fmt.Errorf("the account files must be writable: %w", err), cmp.Or(permissionHint(err), "mount their volume read-write"))
		}
		held = append(held, f)
		if err := await(ctx, f, progress); err != nil {
			held.Release()
			return nil, err
		}
	}
	return held, nil
}

var errNoLocks = errors.New("cannot lock")

func await(ctx context.Context, f *os.File, progress func() bool) error {
	began := time.Now()
	for moved := began; ctx.Err() == nil; time.Sleep(lockPoll) {
		// Unlike a classic lock, this kind also keeps out other threads of one process.
		err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if err == nil {
			return nil
		} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.EINTR) {
			return hint.With(fmt.Errorf("%w %s: %w", errNoLocks, f.Name(), err), "the volume must support fcntl locks")
		}
		holder := unix.Flock_t{Type: unix.F_WRLCK}
		if unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &holder) == nil && holder.Type == unix.F_RDLCK {
			return nil // no writer takes that kind, and a user must not be able to delay being locked
		}
		if progress() {
			moved = time.Now()
		}
		if time.Since(moved) > lockWait || time.Since(began) > longestWait {
			return hint.With(fmt.Errorf("another program has held %s for %s", f.Name(), time.Since(began).Round(time.Second)),
				"let the running useradd, passwd or vipw finish, then try again")
		}
	}
	return ctx.Err()
}

// Release gives the lock up.
func (l Lock) Release() {
	for _, f := range l {
		_ = f.Close()
	}
}

// permissionHint is "" for any other error.
func permissionHint(err error) string {
	if errors.Is(err, fs.ErrPermission) {
		return hint.ForPermission()
	}
	return ""
}
