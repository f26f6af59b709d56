// Package treecopy makes one directory tree like another, in parallel, with
// owners, modes, times, links, holes and extended attributes. It deletes
// nothing and rewrites no file that is already right, so running it again
// resumes it. Every write is relative to an open directory and follows no
// symlink, so nothing in the target can lead one out of it.
package treecopy

import (
	"cmp"
	"context"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Source is the tree to read. What is mounted in it counts as empty.
type Source struct {
	Dir string
	// Skip holds the paths to leave out, relative to Dir.
	Skip map[string]bool
}

// Options say how to copy.
type Options struct {
	// Live is for a target in use: a file is flushed, and then appears by
	// rename, and what is mounted in the target is left alone.
	Live bool
	// Resumed says that an earlier copy was cut off, and may have left files under temporary names.
	Resumed bool
	// NoFlush leaves it to the kernel when the copy reaches the disk.
	NoFlush bool
	// DryRun only reads, and lists the changes.
	DryRun bool
	// Jobs is how many files to work on at once. Zero suits the target's file system.
	Jobs int
	// Done, if set, counts the work as it goes on.
	Done *Tally
}

// Tally counts the entries of a tree, and the bytes of its files.
type Tally struct{ Entries, Bytes atomic.Int64 }

// Copy copies what from holds into the directory to, which keeps its own owner
// and mode. When it returns no error, the copy has been flushed.
func Copy(ctx context.Context, from Source, to string, opt Options) (Result, error) {
	top, err := unix.Open(to, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Result{}, &fs.PathError{Op: "open", Path: to, Err: err}
	}
	defer closeFD(top)
	c := &copier{Options: opt, ctx: ctx, to: to, top: top, groups: map[inode]*linkGroup{}}
	c.recorder.list = opt.DryRun
	c.Done = cmp.Or(c.Done, new(Tally))
	jobs, local := networkJobs, isLocal(top)
	if local {
		jobs = localJobs()
	}
	run := func() error { return walk(ctx, from, cmp.Or(opt.Jobs, jobs), topVisitor{c}) }
	if opt.DryRun || opt.NoFlush {
		err = run()
	} else {
		// A network volume is written to at each close, and a live copy flushes each file.
		err = c.flushing(local && !opt.Live, run)
	}
	return c.recorder.close(), err
}
