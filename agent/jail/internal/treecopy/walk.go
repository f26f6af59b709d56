package treecopy

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// batch is how many names of one directory a worker takes at a time.
	batch = 64
	// large is the size from which a file is a task of its own.
	large = 1 << 20
)

// visitor stands for one directory. Its methods are called from many goroutines.
type visitor interface {
	// enter returns the visitor of a subdirectory, or nil to pass it over.
	enter(e *entry) (visitor, error)
	// visit takes an entry that is not a directory.
	visit(e *entry) error
	// leave comes after all that is below. whole is false when the walk has failed.
	leave(whole bool) error
}

type walker struct {
	Source
	ctx  context.Context
	fail context.CancelCauseFunc
	pool workerPool
}

// directory is open until its last task is done.
type directory struct {
	fd      int
	path    string
	parent  *directory
	visitor visitor
	tasks   atomic.Int64
}

// walk shows the source to v, starting with its top, whose path is ".". It stops at the first error.
func walk(ctx context.Context, from Source, jobs int, v visitor) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w := &walker{Source: from, ctx: ctx, fail: fail}
	fd, err := unix.Open(from.Dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "read", Path: from.Dir, Err: err}
	}
	above := &directory{fd: fd, visitor: v}
	w.pool.run(jobs, w.task(above, func() error { return w.names(above, []string{"."}) }))
	return context.Cause(ctx)
}

// task holds d open until work has been run, or dropped after a failure.
func (w *walker) task(d *directory, work func() error) func() {
	d.tasks.Add(1)
	return func() {
		if w.ctx.Err() == nil {
			if err := work(); err != nil {
				w.fail(err)
			}
		}
		for ; d != nil && d.tasks.Add(-1) == 0; d = d.parent {
			if err := d.visitor.leave(w.ctx.Err() == nil); err != nil {
				w.fail(err)
			}
			closeFD(d.fd)
		}
	}
}

func (w *walker) names(d *directory, names []string) error {
	for _, name := range names {
		e := &entry{root: w.Dir, dir: d.fd, name: name, path: path.Join(d.path, name)}
		if w.Skip[e.path] {
			continue
		}
		if err := e.describe(); err != nil {
			return err
		}
		switch {
		case e.kind() == unix.S_IFDIR:
			w.pool.add(w.task(d, func() error { return w.descend(d, e) }))
		case e.size >= large:
			w.pool.add(w.task(d, func() error { return d.visitor.visit(e) }))
		default:
			if err := d.visitor.visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walker) descend(parent *directory, e *entry) error {
	v, err := parent.visitor.enter(e)
	if v == nil || err != nil {
		return err
	}
	d := &directory{fd: -1, path: e.path, parent: parent, visitor: v}
	parent.tasks.Add(1)
	w.task(d, func() error {
		if e.mounted {
			return nil
		}
		if d.fd, err = e.open(); err != nil {
			return err
		}
		names, err := list(d.fd)
		if err != nil {
			return e.unreadable(err)
		}
		for part := range slices.Chunk(names, batch) {
			w.pool.add(w.task(d, func() error { return w.names(d, part) }))
		}
		return nil
	})()
	return nil
}

func list(dir int) (names []string, err error) {
	buffer := buffers.Get().(*buffer)
	defer buffers.Put(buffer)
	for {
		n, err := retryValue(func() (int, error) { return unix.ReadDirent(dir, buffer[:]) })
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// entry is one name in the source.
type entry struct {
	root       string
	dir        int
	name, path string
	status
}

func (e *entry) describe() (err error) {
	if e.status, err = statAt(e.dir, e.name); err != nil {
		return e.unreadable(err)
	}
	if e.mounted = e.mounted && e.path != "."; e.mounted {
		e.size, e.links = 0, 1
	}
	return nil
}

func (e *entry) open() (int, error) {
	fd, err := openAt(e.dir, e.name, unix.O_RDONLY, 0)
	return fd, e.unreadable(err)
}

func (e *entry) linkTarget() (string, error) {
	target, err := readlinkAt(e.dir, e.name)
	return target, e.unreadable(err)
}

// attributes reads through fd, or by name if that is negative.
func (e *entry) attributes(fd int) ([]attribute, error) {
	if e.mounted {
		return nil, nil
	}
	h := handle{fd: fd, dir: e.dir, name: e.name}
	if fd < 0 && len(e.root)+len(e.path)+1 < unix.PathMax { // this way needs no /proc
		h.dir, h.name = unix.AT_FDCWD, e.root+"/"+e.path
	}
	found, err := h.attributes()
	return found, e.unreadable(err)
}

func (e *entry) unreadable(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "read", Path: filepath.Join(e.root, e.path), Err: err}
}
