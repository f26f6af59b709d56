package disk

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Groups returns a user's gids, the primary one first, or none for an unknown uid.
type Groups func(uid int) []int

// WithGroups returns the same open root, for As to look users up. Close only one of the two.
func (d *Dir) WithGroups(groups Groups) *Dir {
	root := *d
	root.groups = groups
	return &root
}

// ErrCannotActAs marks a caller who may not take a user's identity.
var ErrCannotActAs = errors.New("cannot act as the user")

const overflowGID = 65534

// As runs do with a user's rights and no capability, as sshd reads their keys.
// A gid of -1 stands for their primary one. Only the calling thread changes,
// so do must start no goroutine that touches a file.
//
// It sets the effective ids. With setfsuid alone, root's rights to /proc/sys,
// to exceed a quota and to use reserved blocks would stay.
func (d *Dir) As(uid, gid int, do func() error) error {
	if self := os.Geteuid(); self == uid {
		return do()
	} else if self != 0 {
		return ErrCannotActAs
	}
	user := identity{uid: uid, gid: gid}
	if d.groups != nil {
		user.groups = d.groups(uid)
	}
	if gid < 0 {
		if user.gid = overflowGID; len(user.groups) > 0 {
			user.gid = user.groups[0]
		}
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	groups, err := unix.Getgroups()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotActAs, err)
	}
	defer keepDumpable()()
	defer identity{0, os.Getegid(), groups}.restore()
	if err := user.assume(); err != nil {
		return fmt.Errorf("%w: %w", ErrCannotActAs, err)
	}
	return do()
}

type identity struct {
	uid, gid int
	groups   []int
}

// assume uses unix.Setgroups and raw calls, since package syscall's change every thread.
func (i identity) assume() error {
	if err := unix.Setgroups(i.groups); err != nil {
		return err
	} else if err := setEffective(unix.SYS_SETRESGID, i.gid); err != nil {
		return err
	}
	return setEffective(unix.SYS_SETRESUID, i.uid)
}

func (i identity) restore() {
	if err := cmp.Or(setEffective(unix.SYS_SETRESUID, i.uid), setEffective(unix.SYS_SETRESGID, i.gid)); err != nil {
		panic("a thread cannot become root again: " + err.Error())
	}
	_ = unix.Setgroups(i.groups) // where it is refused, assume has changed nothing
}

func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}

// dumpable is a flag of the whole process, which any thread's change of ids clears.
var dumpable struct { //nolint:gochecknoglobals // as is the flag
	sync.Mutex
	threads, was int
}

// keepDumpable returns a function that puts the flag back once no thread acts as a user.
func keepDumpable() (release func()) {
	dumpable.Lock()
	defer dumpable.Unlock()
	if dumpable.threads++; dumpable.threads == 1 {
		dumpable.was, _ = unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	}
	return func() {
		dumpable.Lock()
		defer dumpable.Unlock()
		if dumpable.threads--; dumpable.threads == 0 && dumpable.was == 1 {
			_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) // it cannot fail for 1
		}
	}
}
