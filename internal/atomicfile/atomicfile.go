// Package atomicfile puts files in place by rename, so that a reader sees the
// old content or the new and never a part. It writes only beside its target.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Owner is a file's user and group.
type Owner struct{ UID, GID int }

// Options describe the new file. The mode is exact, whatever the umask.
type Options struct {
	Mode  fs.FileMode
	Owner *Owner // nil leaves the file to the caller
	// Volatile skips the flush, for files that need not outlive a crash.
	Volatile bool
}

// Staged is a finished file that waits beside its target.
type Staged struct {
	dir        *os.Root
	temp, name string
	volatile   bool
}

// Stage writes data beside name, which is relative to dir. Nothing is visible
// under name until Commit.
func Stage(dir *os.Root, name string, data []byte, opt Options) (*Staged, error) {
	s := &Staged{dir: dir, temp: tempName(name), name: name, volatile: opt.Volatile}
	f, err := dir.OpenFile(s.temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, s.withPath(err)
	}
	if err := errors.Join(fill(f, data, opt), f.Close()); err != nil {
		s.Discard()
		return nil, s.withPath(err)
	}
	return s, nil
}

func fill(f *os.File, data []byte, opt Options) error {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) // it tells Sweep that the writer lives
	if _, err := f.Write(data); err != nil {
		return err
	}
	if opt.Owner != nil {
		if err := f.Chown(opt.Owner.UID, opt.Owner.GID); err != nil {
			return err
		}
	}
	if err := f.Chmod(opt.Mode); err != nil || opt.Volatile {
		return err
	}
	return f.Sync()
}

// Commit replaces the target.
func (s *Staged) Commit() error {
	if err := s.dir.Rename(s.temp, s.name); err != nil {
		s.Discard()
		return s.withPath(err)
	}
	s.syncDir()
	return nil
}

// CommitNew puts the file in place only if the target is absent, and returns
// fs.ErrExist otherwise. It uses link(2), which is atomic on NFS too.
func (s *Staged) CommitNew() error {
	defer s.Discard()
	if err := s.dir.Link(s.temp, s.name); err != nil {
		return s.withPath(err)
	}
	s.syncDir()
	return nil
}

// Discard removes the staged file. After a commit it does nothing.
func (s *Staged) Discard() {
	_ = s.dir.Remove(s.temp)
}

// syncDir is best effort: some network file systems cannot flush a directory.
func (s *Staged) syncDir() {
	if s.volatile {
		return
	}
	if d, err := s.dir.Open(filepath.Dir(s.name)); err == nil {
		_ = d.Sync()
		_ = d.Close()
	}
}

// withPath names the target, since the temporary name means nothing to a reader.
func (s *Staged) withPath(err error) error {
	return &fs.PathError{Op: "write", Path: filepath.Join(s.dir.Name(), s.name), Err: Cause(err)}
}

// Cause returns the error of a file operation without the file's name.
func Cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// WriteIn replaces name, which is relative to dir. A symlink at name is
// replaced, not followed.
func WriteIn(dir *os.Root, name string, data []byte, opt Options) error {
	sweepIn(dir, name)
	return againIfSwept(func() error {
		s, err := Stage(dir, name, data, opt)
		if err != nil {
			return err
		}
		return s.Commit()
	})
}

// Write replaces the file at path.
func Write(path string, data []byte, opt Options) error {
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return WriteIn(dir, filepath.Base(path), data, opt)
}

// Symlink makes path a link to target, whatever file or link it was before.
func Symlink(target, path string) error {
	return againIfSwept(func() error {
		temp := tempName(path)
		err := os.Symlink(target, temp)
		if err == nil {
			if err = os.Rename(temp, path); err != nil {
				_ = os.Remove(temp)
			}
		}
		return err
	})
}
