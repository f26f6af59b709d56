package homes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"sagent/userctl/internal/disk"
)

// Claim holds a home open for deletion, so that a new one which is later made
// at its path cannot be mistaken for it.
type Claim struct {
	Task
	parent, home *disk.Dir // home is nil when nothing of the user's is there
	name         string
	builder      *Builder
}

// Claim must be called under the accounts' lock.
func (b *Builder) Claim(t Task) (*Claim, error) {
	c := &Claim{Task: t, builder: b}
	var err error
	var info disk.Info
	if c.parent, c.name, err = b.Root.Locate(t.Path); err == nil {
		err = b.asRootOrOwner(t, func() (err error) {
			c.home, err = c.parent.Sub(c.name)
			return err
		})
	}
	if err == nil {
		info, err = c.home.Stat("")
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.UID != t.UID:
		c.Close()
		return &Claim{Task: t}, nil
	case err == nil && c.home.IsClaimed():
		err = errors.New("another run is at it")
	case err == nil:
		return c, nil
	}
	c.Close()
	return nil, err
}

// ErrEmptied marks a home of which only the directory is left, on a volume that squashes root.
var ErrEmptied = errors.New("is emptied, but only the volume's server can remove the directory itself")

// Delete removes the home as its owner, and then as root what the owner could not.
func (c *Claim) Delete(ctx context.Context) error {
	if c.home == nil {
		return nil
	}
	empty := false
	err := c.builder.Root.As(c.UID, c.GID, func() error {
		err := c.parent.RemoveOpenTree(ctx, c.name, c.home)
		names, listErr := c.home.Names()
		empty = listErr == nil && len(names) == 0 && !errors.Is(err, disk.ErrMount)
		return err
	})
	switch {
	case err == nil:
		return nil
	case !empty:
		return c.parent.RemoveOpenTree(ctx, c.name, c.home)
	}
	if err = c.parent.RemoveDir(c.name); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s %w", c.parent.Path(c.name), ErrEmptied)
	}
	return err
}

// Close gives the claim up.
func (c *Claim) Close() {
	c.parent.Close()
	c.home.Close()
}
