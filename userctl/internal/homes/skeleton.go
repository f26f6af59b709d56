package homes

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"

	"sagent/internal/hint"
	"sagent/userctl/internal/disk"
)

const maxSkeletonFile = 256 << 20

// entry is a file, link or directory of the skeleton, which is read once for all homes.
type entry struct {
	name     string
	info     disk.Info
	content  []byte
	target   string
	children []entry
}

func (b *Builder) skeleton(t Template) ([]entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if entries, ok := b.skeletons[t]; ok || t.Skeleton == "" {
		return entries, nil
	}
	ignore, err := regexp.Compile(t.Ignore)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot use SKEL_IGNORE_REGEX: %w", err), "correct it in /etc/adduser.conf")
	}
	var entries []entry
	dir, err := openDir(b.Root, t.Skeleton)
	if err == nil {
		defer dir.Close()
		entries, err = readTree(dir, ".", func(name string) bool { return t.Ignore != "" && ignore.MatchString(name) })
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if b.skeletons == nil {
		b.skeletons = map[Template][]entry{}
	}
	b.skeletons[t] = entries
	return entries, nil
}

func readTree(dir *disk.Dir, below string, ignored func(string) bool) (entries []entry, err error) {
	names, err := dir.Names()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		// adduser matches against the paths that `find .` prints.
		e, full := entry{name: name}, "./"+path.Join(below, name)
		if ignored(full) {
			continue
		}
		switch e.info, err = dir.Stat(name); {
		case err != nil:
		case e.info.IsFile():
			e.content, _, err = dir.Read(name, maxSkeletonFile)
		case e.info.IsLink():
			e.target, err = dir.Readlink(name)
		case e.info.IsDir():
			var sub *disk.Dir
			if sub, err = dir.Sub(name); err == nil {
				e.children, err = readTree(sub, full, ignored)
				sub.Close()
			}
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func copyInto(dir *disk.Dir, entries []entry, t Task) error {
	for _, e := range entries {
		var err error
		switch attr := t.attr(e.info.Mode); {
		case e.info.IsFile():
			err = dir.Create(e.name, e.content, attr, disk.Cached)
		case e.info.IsLink():
			if err = dir.Remove(e.name); err == nil {
				err = dir.Symlink(e.target, e.name, attr)
			}
		default:
			err = copyDir(dir, e, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyDir(parent *disk.Dir, e entry, t Task) error {
	dir, err := parent.Mkdir(e.name)
	if errors.Is(err, fs.ErrExist) {
		dir, err = parent.Sub(e.name)
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := copyInto(dir, e.children, t); err != nil {
		return err
	}
	return dir.Own(t.attr(e.info.Mode))
}
