package treecopy

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// linkGroup is the names of one source file. The first that is visited is copied,
// and the others wait for that and link to it.
type linkGroup struct {
	unseen uint32
	first  string
	copied chan struct{}
	// stayed is the target's file, if the first name kept the one that it had.
	stayed *inode
	err    error
}

func (f *file) joinGroup() error {
	f.mu.Lock()
	group, known := f.groups[f.inode]
	if !known {
		group = &linkGroup{unseen: f.links, first: f.entry.path, copied: make(chan struct{})}
		f.groups[f.inode] = group
	}
	if group.unseen--; group.unseen == 0 {
		delete(f.groups, f.inode)
	}
	f.mu.Unlock()

	if !known {
		defer close(group.copied)
		stayed, err := f.copy()
		if group.err = f.withPath(f.entry.path, err); stayed {
			group.stayed = new(f.old.inode)
		}
		return err
	}
	<-group.copied
	if group.err != nil || f.exists && group.stayed != nil && *group.stayed == f.old.inode {
		return group.err
	}
	err := f.place(func(name string) error { return f.link(group.first, name) })
	if refused(err) || isAny(err, unix.EXDEV, unix.EMLINK, unix.ENOENT) {
		f.recorder.note(LostHardLink, f.entry.path)
		_, err = f.copy()
	}
	return err
}

func (f *file) link(first, name string) error {
	dir := f.fd
	if path.Dir(first) != f.targetDir.path {
		dir = f.top
		for part := range strings.SplitSeq(path.Dir(first), "/") {
			next, err := openAt(dir, part, unix.O_PATH|unix.O_DIRECTORY, 0)
			if err != nil {
				return err
			}
			defer closeFD(next)
			dir = next
		}
	}
	return retry(func() error { return unix.Linkat(dir, path.Base(first), f.fd, name, 0) })
}
