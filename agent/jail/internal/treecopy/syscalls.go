package treecopy

import (
	"errors"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

type inode struct{ device, number uint64 }

// status is what stat says about a file.
type status struct {
	inode
	mode, uid, gid, links uint32
	size                  int64
	sparse, mounted       bool
	modified              unix.Timespec
	special               uint64 // the device that it stands for
}

func (s status) kind() uint32        { return s.mode & unix.S_IFMT }
func (s status) permissions() uint32 { return s.mode &^ unix.S_IFMT }

// statAt describes a name in dir, or with "" dir itself, which may be any open file.
func statAt(dir int, name string) (status, error) {
	var s unix.Statx_t
	err := retry(func() error {
		return unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &s)
	})
	mounted := s.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	if err == nil && name != "" && s.Mode&unix.S_IFMT == unix.S_IFDIR && s.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		mounted = onAnotherDevice(dir, name) // Linux before 5.8 does not say
	}
	return status{
		inode: inode{unix.Mkdev(s.Dev_major, s.Dev_minor), s.Ino},
		mode:  uint32(s.Mode), uid: s.Uid, gid: s.Gid, links: s.Nlink,
		size: int64(s.Size), sparse: s.Blocks*512 < s.Size, mounted: mounted,
		modified: unix.Timespec{Sec: s.Mtime.Sec, Nsec: int64(s.Mtime.Nsec)},
		special:  unix.Mkdev(s.Rdev_major, s.Rdev_minor),
	}, err
}

// onAnotherDevice compares a directory with its parent.
func onAnotherDevice(dir int, name string) bool {
	var own, parent unix.Stat_t
	return unix.Fstatat(dir, name, &own, 0) == nil && unix.Fstatat(dir, name+"/..", &parent, 0) == nil && own.Dev != parent.Dev
}

// IsMountPoint reports whether a copy would take the directory for one.
func IsMountPoint(dir string) bool {
	s, err := statAt(unix.AT_FDCWD, dir+"/.")
	return err == nil && s.mounted
}

// openAt follows no symlink, and does not wait for a pipe's other end.
func openAt(dir int, name string, flags int, mode uint32) (int, error) {
	return retryValue(func() (int, error) {
		return unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	})
}

func readlinkAt(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := retryValue(func() (int, error) { return unix.Readlinkat(dir, name, target[:]) })
	return string(target[:max(n, 0)]), err
}

// closeFD is for what was only read.
func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}

// retryValue repeats a call that a signal cut short. FUSE, and so virtiofs, lets Go's own signals do that.
func retryValue[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func retry(call func() error) error {
	_, err := retryValue(func() (struct{}, error) { return struct{}{}, call() })
	return err
}

func isAny(err error, codes ...unix.Errno) bool {
	code, ok := errors.AsType[unix.Errno](err)
	return ok && slices.Contains(codes, code)
}

// handle is an open file. Where fd is negative it is a name in an open
// directory, since a symlink or a device cannot be opened.
type handle struct {
	fd, dir int
	name    string
}

func (h handle) stat() (status, error) {
	if h.fd >= 0 {
		return statAt(h.fd, "")
	}
	return statAt(h.dir, h.name)
}

// procPath is for the calls that take no directory.
func (h handle) procPath() string {
	if h.dir == unix.AT_FDCWD {
		return h.name
	}
	return "/proc/self/fd/" + strconv.Itoa(h.dir) + "/" + h.name
}

func (h handle) chown(uid, gid uint32) error {
	return retry(func() error {
		if h.fd >= 0 {
			return unix.Fchown(h.fd, int(uid), int(gid))
		}
		return unix.Fchownat(h.dir, h.name, int(uid), int(gid), unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (h handle) chmod(mode uint32) error {
	if h.fd >= 0 {
		return retry(func() error { return unix.Fchmod(h.fd, mode) })
	}
	// Before Linux 6.6, a chmod by name follows a symlink that has just taken the name.
	fd, err := openAt(h.dir, h.name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return retry(func() error { return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode) })
}

func (h handle) setModified(when unix.Timespec) error {
	times := [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, when}
	return retry(func() error {
		if h.fd < 0 {
			return unix.UtimesNanoAt(h.dir, h.name, times[:], unix.AT_SYMLINK_NOFOLLOW)
		}
		// This is futimens(3), which x/sys lacks.
		if _, _, code := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(h.fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); code != 0 {
			return code
		}
		return nil
	})
}
