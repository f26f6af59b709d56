// Package disk works on files through open directories, one name at a time,
// and follows no link unless asked to. So whatever a user does to their own
// files meanwhile, an operation stays in the directory that it was meant for.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Fault is asked before each operation that changes something, and fails it
// by returning an error. Tests use it to try every step.
type Fault func(op, path string) error

// Dir is an open directory.
type Dir struct {
	fd     int
	path   string
	fault  Fault
	groups Groups // set only in a root
}

// Attr is a file's owner and permission bits. An id of -1 is left as it is.
type Attr struct {
	UID, GID int
	Mode     uint32
	// Xattrs are for a file that takes another's place.
	Xattrs Xattrs
}

// Mode returns the attributes that set the permission bits and leave the owner.
func Mode(mode uint32) Attr { return Attr{UID: -1, GID: -1, Mode: mode} }

// Info describes a file, never the target of a link.
type Info struct {
	Attr
	Changed time.Time
	kind    uint32
	links   uint64
	dev     uint64
	ino     uint64
}

func infoOf(s *unix.Stat_t) Info {
	//nolint:unconvert // the types differ between architectures
	return Info{Attr{UID: int(s.Uid), GID: int(s.Gid), Mode: s.Mode & 0o7777}, time.Unix(s.Mtim.Unix()), s.Mode & unix.S_IFMT, uint64(s.Nlink), uint64(s.Dev), s.Ino}
}

// IsDir reports whether it is a directory.
func (i Info) IsDir() bool { return i.kind == unix.S_IFDIR }

// IsFile reports whether it is a regular file.
func (i Info) IsFile() bool { return i.kind == unix.S_IFREG }

// IsLink reports whether it is a symbolic link.
func (i Info) IsLink() bool { return i.kind == unix.S_IFLNK }

// HasOtherNames reports whether a hard link leads to it.
func (i Info) HasOtherNames() bool { return i.links > 1 }

// Is reports whether both describe one file, which was not written in between.
func (i Info) Is(other Info) bool {
	return i.dev == other.dev && i.ino == other.ino && i.Changed.Equal(other.Changed)
}

// Open opens the directory that stands for /. fault may be nil.
func Open(path string, fault Fault) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Dir{fd: fd, path: path, fault: fault}, nil
}

// Close may be called on nil.
func (d *Dir) Close() {
	if d != nil {
		_ = unix.Close(d.fd)
	}
}

// Path names an entry in messages.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

func (d *Dir) withPath(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", d.Path(name), err)
}

// retry repeats a call that a signal broke off, as happens on network volumes.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// change runs one operation that changes the entry name.
func (d *Dir) change(op, name string, call func() error) error {
	if d.fault != nil {
		if err := d.fault(op, d.Path(name)); err != nil {
			return d.withPath(name, err)
		}
	}
	return d.withPath(name, retry(call))
}

func (d *Dir) open(name string, flags int) (fd int, err error) {
	err = retry(func() error {
		fd, err = unix.Openat(d.fd, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		return err
	})
	return fd, err
}

func (d *Dir) sub(name string, flags int) (*Dir, error) {
	fd, err := d.open(name, flags|unix.O_DIRECTORY)
	if err != nil {
		return nil, d.withPath(name, err)
	}
	return &Dir{fd: fd, path: d.Path(name), fault: d.fault}, nil
}

// Sub opens a directory in d.
func (d *Dir) Sub(name string) (*Dir, error) { return d.sub(name, unix.O_RDONLY) }

// Enter is Sub, but also opens a directory that may be searched and not listed.
func (d *Dir) Enter(name string) (*Dir, error) {
	dir, err := d.Sub(name)
	if errors.Is(err, fs.ErrPermission) {
		return d.sub(name, unix.O_PATH)
	}
	return dir, err
}

// Stat describes an entry, or with "" the directory itself.
func (d *Dir) Stat(name string) (Info, error) {
	var stat unix.Stat_t
	err := retry(func() error { return unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) })
	return infoOf(&stat), d.withPath(name, err)
}

// Has reports whether an entry is there.
func (d *Dir) Has(name string) bool {
	_, err := d.Stat(name)
	return err == nil
}

// RefusesWrites asks the file system, which on NFS is the server, whether the caller lacks the permission.
func (d *Dir) RefusesWrites() bool {
	return errors.Is(unix.Faccessat2(d.fd, ".", unix.W_OK, unix.AT_EACCESS), unix.EACCES)
}

// Names lists the entries.
func (d *Dir) Names() ([]string, error) {
	fd, err := d.open(".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, d.withPath("", err)
	}
	f := os.NewFile(uintptr(fd), d.path)
	defer f.Close()
	return f.Readdirnames(-1)
}

// Readlink returns a link's target.
func (d *Dir) Readlink(name string) (string, error) {
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(d.fd, name, buffer)
	return string(buffer[:max(n, 0)]), d.withPath(name, err)
}

// Mkdir makes a directory that only the caller can enter, and opens it.
func (d *Dir) Mkdir(name string) (*Dir, error) {
	if err := d.change("mkdir", name, func() error { return unix.Mkdirat(d.fd, name, 0o700) }); err != nil {
		return nil, err
	}
	return d.Sub(name)
}

// Own sets the owner and mode of the directory itself.
func (d *Dir) Own(attr Attr) error {
	err := d.own("", d.fd, attr)
	if errors.Is(err, unix.EBADF) { // Enter could not open it for reading
		return d.withPath("", unix.EACCES)
	}
	return err
}

func (d *Dir) own(name string, fd int, attr Attr) error {
	if err := d.change("chown", name, func() error { return unix.Fchown(fd, attr.UID, attr.GID) }); err != nil {
		return err
	}
	for attribute, value := range attr.Xattrs {
		_ = unix.Fsetxattr(fd, attribute, value, 0) // a volume that has one label for all its files takes no other
	}
	return d.change("chmod", name, func() error { return unix.Fchmod(fd, attr.Mode) })
}

// Symlink makes a link that belongs to attr's owner.
func (d *Dir) Symlink(target, name string, attr Attr) error {
	if err := d.change("symlink", name, func() error { return unix.Symlinkat(target, d.fd, name) }); err != nil {
		return err
	}
	return d.change("chown", name, func() error { return unix.Fchownat(d.fd, name, attr.UID, attr.GID, unix.AT_SYMLINK_NOFOLLOW) })
}

// Link gives a file a second name, which must be free.
func (d *Dir) Link(from, to string) error {
	return d.change("link", to, func() error { return unix.Linkat(d.fd, from, d.fd, to, 0) })
}

// Rename replaces to.
func (d *Dir) Rename(from, to string) error {
	return d.change("rename", to, func() error { return unix.Renameat(d.fd, from, d.fd, to) })
}

// Remove unlinks a file, if it is there.
func (d *Dir) Remove(name string) error { return d.unlink(name, 0) }

// RemoveDir removes an empty directory, if it is there.
func (d *Dir) RemoveDir(name string) error { return d.unlink(name, unix.AT_REMOVEDIR) }

func (d *Dir) unlink(name string, flags int) error {
	return unlessAbsent(d.change("unlink", name, func() error { return unix.Unlinkat(d.fd, name, flags) }))
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Sync flushes the list of entries. It is best effort, since some network file systems cannot.
func (d *Dir) Sync() { _ = d.change("fsync", "", func() error { return unix.Fsync(d.fd) }) }

// SyncVolume flushes the whole file system, which is cheaper than flushing thousands of files.
func (d *Dir) SyncVolume() error {
	return d.change("syncfs", "", func() error { return unix.Syncfs(d.fd) })
}

// IsContainerLayer reports whether an entry is part of the container's overlay, and so ends with it.
func (d *Dir) IsContainerLayer(name string) bool {
	fd, err := d.open(name, unix.O_PATH)
	if err != nil {
		return false
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	var volume unix.Statfs_t
	return unix.Fstatfs(fd, &volume) == nil && volume.Type == unix.OVERLAYFS_SUPER_MAGIC
}

// IsClaimed takes an advisory lock until Close, and reports whether another process has it.
func (d *Dir) IsClaimed() bool {
	return errors.Is(unix.Flock(d.fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}
