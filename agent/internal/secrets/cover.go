package secrets

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// Covers hides mounts that cannot be changed. Each is bound below Dir, which only
// root can enter, and its old place gets links to there. That takes SYS_ADMIN.
type Covers struct {
	Dir string

	mu   sync.Mutex
	dirs []string // those below Dir that stand for a directory
}

// Names in a cover's own directory.
const (
	original = "original"
	links    = "links"
)

// Add covers target, which shows the same as own. mount does MountCover in target's mount namespace.
func (c *Covers) Add(target, own string, mount func(Cover) error) (err error) {
	info, err := os.Stat(own)
	if err == nil {
		err = os.MkdirAll(c.Dir, 0o700)
	}
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(c.Dir, "")
	if err != nil {
		return err
	}
	bound := filepath.Join(dir, original)
	if info.IsDir() {
		err = errors.Join(os.Mkdir(bound, 0o700), os.Mkdir(filepath.Join(dir, links), 0o700))
	} else {
		err = errors.Join(os.WriteFile(bound, nil, 0o600), os.Symlink(bound, filepath.Join(dir, links)))
	}
	if err == nil {
		err = unix.Mount(own, bound, "", unix.MS_BIND, "")
	}
	if err == nil {
		// Otherwise the cover could propagate to this copy too.
		err = unix.Mount("", bound, "", unix.MS_PRIVATE, "")
	}
	if err == nil && info.IsDir() {
		err = link(dir)
	}
	if err == nil {
		err = mount(Cover{target, filepath.Join(dir, links)})
	}
	if err != nil {
		// Nothing may be deleted through a mount that is still there.
		if _ = unix.Unmount(bound, unix.MNT_DETACH); os.Remove(bound) == nil {
			_ = os.RemoveAll(dir)
		}
		return err
	}
	if info.IsDir() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dirs = append(c.dirs, dir)
	}
	return nil
}

// CoverHelper is the name of the helper that runs MountCover.
const CoverHelper = "cover"

// Cover is one mount.
type Cover struct{ Target, Source string }

// MountCover binds the source even if it is a symlink, which mount(2) would follow.
func MountCover(c Cover) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, c.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(tree) //nolint:errcheck // nothing was written
	return unix.MoveMount(tree, "", unix.AT_FDCWD, c.Target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// Update shows the files that covered directories have gained.
func (c *Covers) Update() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, dir := range c.dirs {
		_ = link(dir) // the next update tries again
	}
}

func link(dir string) error {
	entries, err := os.ReadDir(filepath.Join(dir, original))
	for _, entry := range entries {
		// The directory of one version is reached through ..data.
		if name := entry.Name(); volumeOf("./"+name) == "" || name == "..data" {
			if linkErr := os.Symlink(filepath.Join(dir, original, name), filepath.Join(dir, links, name)); !errors.Is(linkErr, fs.ErrExist) {
				err = errors.Join(err, linkErr)
			}
		}
	}
	return err
}
