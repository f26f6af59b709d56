package accounts

import (
	"context"
	"errors"
	"fmt"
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
	if _, err := dir.Stat(passwd); err != nil {
		return nil, explain(err)
	}
	var held Lock
	// Pods that mount passwd as a single file share nothing else to meet at.
	for _, name := range []string{".pwd.lock", passwd} {
		f, err := dir.OpenLock(name)
		if name == passwd && errors.Is(err, unix.EACCES) {
			break // a rename can still replace it
		} else if err != nil {
			held.Release()
			return nil, hint.With(err, "the account files must be writable: run as root, on a writable volume")
		}
		held = append(held, f)
		if err := await(ctx, f, dir, passwd, busy); err != nil {
			held.Release()
			return nil, err
		}
	}
	return held, nil
}

func await(ctx context.Context, f *os.File, dir *disk.Dir, passwd string, busy func() bool) error {
	began := time.Now()
	progress, last := began, disk.Info{}
	for ; ctx.Err() == nil; time.Sleep(lockPoll) {
		// Unlike a classic lock, this kind also keeps out other threads of one process.
		err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if err == nil {
			return nil
		} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.EINTR) {
			return hint.With(fmt.Errorf("cannot lock %s: %w", f.Name(), err), "the volume must support fcntl locks")
		}
		if now, _ := dir.Stat(passwd); !now.Is(last) || busy() {
			progress, last = time.Now(), now
		}
		if time.Since(progress) > lockWait || time.Since(began) > longestWait {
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
