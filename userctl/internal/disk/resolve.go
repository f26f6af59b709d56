package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sagent/internal/hint"
)

// maxLinks is the kernel's own limit.
const maxLinks = 40

// Location is where a path leads, as a path below the root that has no link in it.
type Location struct {
	root  *Dir
	parts []string
	// Missing counts the parts at the end that do not exist.
	Missing int
}

// Resolve follows name with d as the root, which no link or .. can leave. It
// refuses a link that a user could have made or moved.
func (d *Dir) Resolve(name string) (Location, error) { return d.resolve(name, Location.follow) }

// Follow is Resolve through anybody's links. It is only for a thread that runs As the user whose path it is.
func (d *Dir) Follow(name string) (Location, error) {
	return d.resolve(name, func(l Location, _ Info) (string, error) { return d.Readlink(l.relative()) })
}

func (d *Dir) resolve(name string, follow func(Location, Info) (string, error)) (Location, error) {
	l, rest := Location{root: d}, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part := rest[0]
		switch rest = rest[1:]; part {
		case "", ".":
			continue
		case "..":
			l = l.Parent()
			continue
		}
		l.parts = append(l.parts, part)
		info, err := d.Stat(l.relative())
		switch {
		case errors.Is(err, fs.ErrNotExist):
			l.Missing++
		case err != nil:
			return l, err
		case info.IsLink():
			if links++; links > maxLinks {
				return l, d.withPath(name, unix.ELOOP)
			}
			target, err := follow(l, info)
			if err != nil {
				return l, err
			}
			if l = l.Parent(); path.IsAbs(target) {
				l.parts = nil
			}
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return l, nil
}

func (l Location) follow(link Info) (string, error) {
	dir, err := l.root.Stat(l.Parent().relative())
	if err != nil {
		return "", err
	}
	// Whoever owns the root itself could change the accounts anyway.
	top, _ := l.root.Stat("")
	trusted := []int{0, os.Geteuid(), top.UID}
	if !slices.Contains(trusted, link.UID) || !slices.Contains(trusted, dir.UID) {
		return "", hint.With(fmt.Errorf("%s is a link that a user controls", l.root.Path(l.relative())), "use the path that it leads to")
	}
	return l.root.Readlink(l.relative())
}

func (l Location) relative() string { return strings.Join(l.parts, "/") }

func (l Location) String() string { return "/" + l.relative() }

// IsRoot reports whether the path leads to the root itself.
func (l Location) IsRoot() bool { return len(l.parts) == 0 }

// Base is the last part.
func (l Location) Base() string { return path.Base(l.relative()) }

// Parent of the root is the root.
func (l Location) Parent() Location {
	return Location{l.root, slices.Clip(l.parts[:max(len(l.parts)-1, 0)]), max(l.Missing-1, 0)}
}

// Open opens the location as a directory.
func (l Location) Open() (*Dir, error) { return l.open((*Dir).Sub) }

// Enter is Open, but also opens a directory that may be searched and not listed.
func (l Location) Enter() (*Dir, error) { return l.open((*Dir).Enter) }

func (l Location) open(last func(*Dir, string) (*Dir, error)) (*Dir, error) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if fd, err := unix.Openat2(l.root.fd, "./"+l.relative(), &how); err == nil {
		return &Dir{fd: fd, path: l.root.Path(l.relative()), fault: l.root.fault}, nil
	}
	// Step by step works before Linux 5.6 too, and names the part that is at fault.
	dir, err := l.root.sub(".", unix.O_PATH)
	for _, part := range l.parts {
		if err != nil {
			return nil, err
		}
		above := dir
		dir, err = above.sub(part, unix.O_PATH)
		above.Close()
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return last(dir, ".")
}

// Make opens the location as a directory, and first makes what is missing of it, for all to enter.
func (l Location) Make() (*Dir, error) {
	if l.Missing == 0 {
		return l.Open()
	}
	parent, err := l.Parent().Make()
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	dir, err := parent.Mkdir(l.Base())
	if errors.Is(err, fs.ErrExist) {
		return parent.Sub(l.Base())
	} else if err != nil {
		return nil, err
	}
	if err := dir.Own(Mode(0o755)); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// Volume returns the top of the mount that holds the directory name, or would hold it. It is never above d.
func (d *Dir) Volume(name string) (Location, error) {
	l, err := d.Resolve(name)
	if err != nil {
		return l, err
	}
	for l.Missing > 0 {
		l = l.Parent()
	}
	own, err := l.mountID()
	for ; err == nil && !l.IsRoot(); l = l.Parent() {
		if above, err := l.Parent().mountID(); err != nil || above != own {
			return l, err
		}
	}
	return l, err
}

func (l Location) mountID() (uint64, error) {
	dir, err := l.Open()
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	return dir.mountID()
}

// Locate opens the directory that holds what name leads to, and returns its name there.
func (d *Dir) Locate(name string) (*Dir, string, error) {
	l, err := d.Resolve(name)
	if err != nil {
		return nil, "", err
	}
	dir, err := l.Parent().Open()
	return dir, l.Base(), err
}

// ReadPath reads the file that name leads to. One that is absent is empty.
func (d *Dir) ReadPath(name string, limit int64) ([]byte, error) {
	dir, base, err := d.Locate(name)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	defer dir.Close()
	content, _, err := dir.Read(base, limit)
	return content, unlessAbsent(err)
}
