package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Read returns a regular file's content. It never blocks on a pipe.
func (d *Dir) Read(name string, limit int64) ([]byte, Info, error) {
	f, err := d.OpenFile(name)
	if err != nil {
		return nil, Info{}, err
	}
	defer f.Close()
	content, err := f.ReadAll(limit)
	return content, f.Info, err
}

// Durability says whether a write waits for the disk.
type Durability bool

// The two kinds of write.
const (
	Flushed Durability = true
	Cached  Durability = false
)

// Create writes a new file, in place of any that has the name. After an error there is none.
func (d *Dir) Create(name string, content []byte, attr Attr, durability Durability) error {
	var fd int
	create := func() (err error) {
		fd, err = d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		return err
	}
	err := d.change("create", name, create)
	if errors.Is(err, fs.ErrExist) {
		if err = d.Remove(name); err == nil {
			err = d.change("create", name, create)
		}
	}
	if err != nil {
		return err
	}
	if err = d.writeAt("write", name, fd, content, 0); err == nil {
		err = d.own(name, fd, attr)
	}
	if err == nil && durability == Flushed {
		err = d.flush(name, fd)
	}
	// NFS reports a full disk as late as this.
	if err = cmp.Or(err, d.withPath(name, unix.Close(fd))); err != nil {
		_ = d.Remove(name)
	}
	return err
}

// writeAt writes all of content. op names the step to a Fault.
func (d *Dir) writeAt(op, name string, fd int, content []byte, offset int64) error {
	for len(content) > 0 {
		var n int
		err := d.change(op, name, func() (err error) {
			n, err = unix.Pwrite(fd, content, offset)
			return err
		})
		if err != nil {
			return err
		}
		content, offset = content[n:], offset+int64(n)
	}
	return nil
}

func (d *Dir) flush(name string, fd int) error {
	return d.change("fsync", name, func() error { return unix.Fsync(fd) })
}

// Staged is the name under which a file or a home waits to take the place of
// name. It is fixed, so that the next run finds what a killed one left.
func Staged(name string) string { return ".sagent-new-" + name }

// Replace swaps a file's content at once. A link at name is replaced, not followed.
func (d *Dir) Replace(name string, content []byte, attr Attr) error {
	if err := d.Create(Staged(name), content, attr, Flushed); err != nil {
		return err
	}
	if err := d.Rename(Staged(name), name); err != nil {
		_ = d.Remove(Staged(name))
		return err
	}
	return nil
}

// Overwrite writes content from offset on into the file itself, and then cuts
// it to size. It is for a file that is a mount, which no rename can replace.
func (d *Dir) Overwrite(name string, content []byte, offset, size int) error {
	fd, err := d.open(name, unix.O_WRONLY)
	if err != nil {
		return d.withPath(name, err)
	}
	defer unix.Close(fd) //nolint:errcheck // the flush has reported what it could
	// A full disk should show before the first byte is written.
	err = d.change("allocate", name, func() error {
		return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, int64(max(len(content), 1)))
	})
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := d.writeAt("write", name, fd, content[offset:], int64(offset)); err != nil {
		return err
	}
	if err := d.change("truncate", name, func() error { return unix.Ftruncate(fd, int64(size)) }); err != nil {
		return err
	}
	return d.flush(name, fd)
}

// WriteInPlace replaces bytes inside a file and flushes them. It works on a full
// volume, unless the file system copies on write.
func (d *Dir) WriteInPlace(name string, content []byte, offset int) error {
	fd, err := d.open(name, unix.O_WRONLY)
	if err != nil {
		return d.withPath(name, err)
	}
	defer unix.Close(fd) //nolint:errcheck // the flush has reported what it could
	if err := d.writeAt("write", name, fd, content, int64(offset)); err != nil {
		return err
	}
	return d.flush(name, fd)
}

// OpenLock opens a file for fcntl locks, and creates it if need be.
func (d *Dir) OpenLock(name string) (*os.File, error) {
	fd, err := d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_NONBLOCK)
	if err != nil {
		return nil, d.withPath(name, err)
	}
	return os.NewFile(uintptr(fd), d.Path(name)), nil
}
