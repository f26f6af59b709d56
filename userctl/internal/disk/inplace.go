package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"sagent/internal/textfile"
)

// File is an open regular file, for one that is too large to read whole or cannot be replaced.
type File struct {
	Info
	Size int64

	fd   int
	dir  *Dir
	name string
}

// OpenFile opens a regular file for reading. It never blocks on a pipe.
func (d *Dir) OpenFile(name string) (*File, error) { return d.openFile(name, unix.O_RDONLY) }

func (d *Dir) openFile(name string, access int) (*File, error) {
	fd, err := d.open(name, access|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, d.withPath(name, err)
	}
	var stat unix.Stat_t
	err = d.withPath(name, unix.Fstat(fd, &stat))
	f := &File{infoOf(&stat), stat.Size, fd, d, name}
	if err == nil && !f.IsFile() {
		err = fmt.Errorf("%s %w", f.Path(), textfile.ErrNotRegular)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close may be called on nil, and twice.
func (f *File) Close() {
	if f != nil && f.fd >= 0 {
		_ = unix.Close(f.fd) // Flush has reported what it could
		f.fd = -1
	}
}

// Path names the file in messages.
func (f *File) Path() string { return f.dir.Path(f.name) }

// IsInProc reports whether it is a file of /proc, where a process may read more of itself than its ids allow.
func (f *File) IsInProc() bool {
	var volume unix.Statfs_t
	return unix.Fstatfs(f.fd, &volume) == nil && volume.Type == unix.PROC_SUPER_MAGIC
}

// ReadAll returns the content, if it has at most limit bytes.
func (f *File) ReadAll(limit int64) ([]byte, error) {
	return textfile.ReadSized(&reader{file: f}, f.Path(), f.Size, limit)
}

// reader does without the system calls that an os.File adds to each of thousands of small files.
type reader struct {
	file   *File
	offset int64
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.file.ReadSome(r.offset, p)
	if r.offset += int64(n); err == nil && n == 0 {
		return 0, io.EOF
	}
	return n, err
}

// ReadSome reads some bytes at offset, and none at the end of the file.
func (f *File) ReadSome(offset int64, p []byte) (n int, err error) {
	err = retry(func() error {
		n, err = unix.Pread(f.fd, p, offset)
		return err
	})
	return max(n, 0), f.dir.withPath(f.name, err)
}

// SkipHole returns the first offset, from this one on, that is not in a hole.
func (f *File) SkipHole(offset int64) int64 {
	next, err := unix.Seek(f.fd, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		next, err = unix.Seek(f.fd, 0, unix.SEEK_END)
	}
	if err != nil {
		return offset
	}
	return max(next, offset)
}

// Writable opens the same file again, for writing too, even if its owner has made it read-only.
func (f *File) Writable() (*File, error) {
	w, err := f.dir.openFile(f.name, unix.O_RDWR)
	if errors.Is(err, fs.ErrPermission) && f.Mode&0o200 == 0 && unix.Fchmod(f.fd, f.Mode|0o200) == nil {
		w, err = f.dir.openFile(f.name, unix.O_RDWR)
		_ = unix.Fchmod(f.fd, f.Mode) // it has just worked
	}
	if err == nil && (w.dev != f.dev || w.ino != f.ino) {
		w.Close()
		return nil, fmt.Errorf("%s was replaced meanwhile", f.Path())
	}
	return w, err
}

// Overwrite changes bytes that the file has, which on most file systems takes no space.
func (f *File) Overwrite(offset int64, content []byte) error {
	return f.dir.writeAt("overwrite", f.name, f.fd, content, offset)
}

// Append adds all of content, or none.
func (f *File) Append(content []byte) error {
	err := f.dir.writeAt("write", f.name, f.fd, content, f.Size)
	if err == nil {
		err = f.Flush()
	}
	if err != nil {
		_ = unix.Ftruncate(f.fd, f.Size) // sshd ignores half a key
	}
	return err
}

// Flush waits for the disk.
func (f *File) Flush() error { return f.dir.flush(f.name, f.fd) }
