package homes

import (
	"errors"
	"io/fs"
	"strconv"
	"time"

	"sagent/userctl/internal/disk"
)

// AsideName returns a free name for the ~/.ssh of a home's former user, or "" if there is no ~/.ssh.
func AsideName(root *disk.Dir, t Task, now time.Time) (name string, err error) {
	err = t.inHome(root, func(_ access, home *disk.Dir, _ disk.Info) error {
		if _, err := home.Stat(sshDir); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		first := sshDir + ".removed-" + now.UTC().Format(time.DateOnly)
		name = first
		for n := 2; home.Has(name); n++ {
			name = first + "-" + strconv.Itoa(n)
		}
		return nil
	})
	return name, err
}

// SetAside renames ~/.ssh, or the link of that name, to t.Aside.
func SetAside(root *disk.Dir, t Task) error {
	return t.inHome(root, func(_ access, home *disk.Dir, _ disk.Info) error {
		if err := home.Rename(sshDir, t.Aside); err != nil {
			return err
		}
		home.Sync()
		return nil
	})
}
