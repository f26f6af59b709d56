package treecopy

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// copier is what the workers of one copy share.
type copier struct {
	Options
	ctx      context.Context
	to       string
	top      int
	recorder recorder
	// method is the first way to move data that has not been refused.
	method atomic.Int32

	mu     sync.Mutex
	groups map[inode]*linkGroup
}

// withPath gives an error of the target its path. Those of the source have theirs.
func (c *copier) withPath(path string, err error) error {
	if code, ok := err.(unix.Errno); ok { //nolint:errorlint // only a bare one lacks a path
		return &fs.PathError{Op: "write", Path: filepath.Join(c.to, path), Err: code}
	}
	return err
}

// targetDir is a directory of the target.
type targetDir struct {
	*copier
	path string
	fd   int // negative in a dry run, where it does not exist
	want metadata
	// fresh means that this run made it, so that no name in it is taken.
	fresh bool
	// inherits means that a new file in it may be born with an ACL.
	inherits bool
	// mounted means that it is the top of another volume, which the last flush does not reach.
	mounted bool
	// symlinks wait for the rest, since a library's new name must not lead to a file that is yet to come.
	symlinks []*entry
}

// aboveTop is the visitor that meets the source's top.
type aboveTop struct{ *copier }

func (aboveTop) visit(e *entry) error { return e.unreadable(unix.ENOTDIR) }
func (aboveTop) leave(bool) error     { return nil }

func (a aboveTop) enter(e *entry) (visitor, error) {
	f := &targetDir{copier: a.copier, path: e.path}
	have, err := f.open(a.top, ".")
	f.want, f.want.modified = have, e.modified
	return f, a.withPath(e.path, err)
}

func (f *targetDir) open(parent int, name string) (have metadata, err error) {
	if f.fd, err = openAt(parent, name, unix.O_RDONLY|unix.O_DIRECTORY, 0); err != nil || f.fresh {
		return have, err
	}
	if have, err = (handle{fd: f.fd}).metadata(); err != nil {
		closeFD(f.fd)
		return have, err
	}
	f.inherits = hasAttribute(have.attributes, defaultACL)
	// A squashed root is bound by a read-only mode, which leave puts back.
	if have.mode&unix.S_IWUSR == 0 && !f.DryRun && refused(unix.Faccessat(f.fd, ".", unix.W_OK, 0)) {
		_ = unix.Fchmod(f.fd, have.permissions()|unix.S_IWUSR) // if it fails, so does the write that needed it
	}
	if f.Resumed && !f.DryRun {
		names, _ := list(f.fd) // a draft that stays only takes room
		for _, name := range names {
			if isDraft(name) {
				_ = unix.Unlinkat(f.fd, name, 0)
			}
		}
	}
	return have, nil
}

func (f *targetDir) enter(e *entry) (visitor, error) {
	f.count(e)
	attributes, err := e.attributes(-1)
	if err != nil {
		return nil, err
	}
	sub := &targetDir{copier: f.copier, path: e.path, fd: -1, want: metadata{e.status, attributes}, inherits: f.inherits}
	old, exists, err := f.lookUp(e)
	switch {
	case err != nil:
		return nil, f.withPath(e.path, err)
	case exists && e.mounted:
		return nil, nil
	case exists && (old.kind() != unix.S_IFDIR || old.mounted && f.Live): // that may be the pod's /dev, or a data volume
		f.recorder.note(InTheWay, e.path)
		return nil, nil
	case !exists:
		f.recorder.note(Added, e.path)
		if sub.fresh = true; f.DryRun {
			return sub, nil
		}
		if err := again(func() error { return unix.Mkdirat(f.fd, e.name, e.permissions()|unix.S_IRWXU) }); err != nil {
			return nil, f.withPath(e.path, err)
		}
	}
	sub.mounted = old.mounted
	have, err := sub.open(f.fd, e.name)
	if err == nil && exists && !have.matches(sub.want) {
		f.recorder.note(Adjusted, e.path)
	}
	return sub, f.withPath(e.path, err)
}

// leave comes last, since each new name changes the time, and a mode may forbid one.
func (f *targetDir) leave(whole bool) error {
	defer closeFD(f.fd)
	if !whole {
		return nil
	}
	for _, e := range f.symlinks {
		if err := f.copyEntry(e); err != nil {
			return err
		}
	}
	if f.DryRun {
		return nil
	}
	h := handle{fd: f.fd}
	have, err := h.metadata()
	if err == nil {
		err = f.setMetadata(h, f.path, have, f.want)
	}
	if err == nil && f.mounted && !f.NoFlush {
		err = flushVolume(f.fd)
	}
	return f.withPath(f.path, err)
}

func (f *targetDir) count(e *entry) {
	f.Done.Entries.Add(1)
	if e.mounted {
		f.recorder.noteMount(e.path)
	}
}

// lookUp describes what the target has under e's name.
func (f *targetDir) lookUp(e *entry) (old status, exists bool, err error) {
	if f.fresh {
		return old, false, nil
	}
	if old, err = statAt(f.fd, e.name); errors.Is(err, unix.ENOENT) {
		return old, false, nil
	}
	return old, err == nil, err
}
