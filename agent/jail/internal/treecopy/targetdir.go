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
	// inherits means that a new file in it may inherit an ACL.
	inherits bool
	// mounted means that it is the top of another volume, which the last flush does not reach.
	mounted bool
	// symlinks wait for the rest, since a library's new name must not lead to a file that is yet to come.
	symlinks []*entry
}

// topVisitor gets the source's top directory, and nothing else.
type topVisitor struct{ *copier }

func (topVisitor) visit(e *entry) error { return e.unreadable(unix.ENOTDIR) }
func (topVisitor) leave(bool) error     { return nil }

func (a topVisitor) enter(e *entry) (visitor, error) {
	d := &targetDir{copier: a.copier, path: e.path}
	have, err := d.open(a.top, ".")
	d.want, d.want.modified = have, e.modified
	return d, a.withPath(e.path, err)
}

func (d *targetDir) open(parent int, name string) (have metadata, err error) {
	if d.fd, err = openAt(parent, name, unix.O_RDONLY|unix.O_DIRECTORY, 0); err != nil || d.fresh {
		return have, err
	}
	if have, err = (handle{fd: d.fd}).metadata(); err != nil {
		closeFD(d.fd)
		return have, err
	}
	d.inherits = hasAttribute(have.attributes, defaultACL)
	// A squashed root is bound by a read-only mode, which leave puts back.
	if have.mode&unix.S_IWUSR == 0 && !d.DryRun && refused(unix.Faccessat(d.fd, ".", unix.W_OK, 0)) {
		_ = unix.Fchmod(d.fd, have.permissions()|unix.S_IWUSR) // if it fails, so does the write that needed it
	}
	if d.Resumed && !d.DryRun {
		names, _ := list(d.fd) // a temporary file that stays only takes room
		for _, name := range names {
			if isTempName(name) {
				_ = unix.Unlinkat(d.fd, name, 0)
			}
		}
	}
	return have, nil
}

func (d *targetDir) enter(e *entry) (visitor, error) {
	d.count(e)
	attributes, err := e.attributes(-1)
	if err != nil {
		return nil, err
	}
	sub := &targetDir{copier: d.copier, path: e.path, fd: -1, want: metadata{e.status, attributes}, inherits: d.inherits}
	old, exists, err := d.lookUp(e)
	switch {
	case err != nil:
		return nil, d.withPath(e.path, err)
	case exists && e.mounted:
		return nil, nil
	case exists && (old.kind() != unix.S_IFDIR || old.mounted && d.Live): // that may be the pod's /dev, or a data volume
		d.recorder.note(InTheWay, e.path)
		return nil, nil
	case !exists:
		d.recorder.note(Added, e.path)
		if sub.fresh = true; d.DryRun {
			return sub, nil
		}
		if err := retry(func() error { return unix.Mkdirat(d.fd, e.name, e.permissions()|unix.S_IRWXU) }); err != nil {
			return nil, d.withPath(e.path, err)
		}
	}
	sub.mounted = old.mounted
	have, err := sub.open(d.fd, e.name)
	if err == nil && exists && !have.matches(sub.want) {
		d.recorder.note(Adjusted, e.path)
	}
	return sub, d.withPath(e.path, err)
}

// leave comes last, since each new name changes the time, and a mode may forbid one.
func (d *targetDir) leave(whole bool) error {
	defer closeFD(d.fd)
	if !whole {
		return nil
	}
	for _, e := range d.symlinks {
		if err := d.copyEntry(e); err != nil {
			return err
		}
	}
	if d.DryRun {
		return nil
	}
	h := handle{fd: d.fd}
	have, err := h.metadata()
	if err == nil {
		err = d.setMetadata(h, d.path, have, d.want)
	}
	if err == nil && d.mounted && !d.NoFlush {
		err = flushVolume(d.fd)
	}
	return d.withPath(d.path, err)
}

func (d *targetDir) count(e *entry) {
	d.Done.Entries.Add(1)
	if e.mounted {
		d.recorder.noteMount(e.path)
	}
}

// lookUp describes what the target has under e's name.
func (d *targetDir) lookUp(e *entry) (old status, exists bool, err error) {
	if d.fresh {
		return old, false, nil
	}
	if old, err = statAt(d.fd, e.name); errors.Is(err, unix.ENOENT) {
		return old, false, nil
	}
	return old, err == nil, err
}
