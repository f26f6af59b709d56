package homes

import (
	"context"
	"errors"
	"io/fs"

	"sagent/userctl/internal/disk"
)

// Claim holds a home open for deletion, so that a new one which is later made
// at its path cannot be mistaken for it.
type Claim struct {
	Task
	parent, home *disk.Dir // home is nil when nothing of the user's is there
	name         string
}

// Claim must be called under the accounts' lock.
func (b *Builder) Claim(t Task) (*Claim, error) {
	c := &Claim{Task: t}
	var err error
	var info disk.Info
	if c.parent, c.name, err = b.Root.Locate(t.Path); err == nil {
		c.home, err = c.parent.Sub(c.name)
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

// Delete removes the home.
func (c *Claim) Delete(ctx context.Context) error {
	if c.home == nil {
		return nil
	}
	return c.parent.RemoveOpenTree(ctx, c.name, c.home)
}

// Close gives the claim up.
func (c *Claim) Close() {
	c.parent.Close()
	c.home.Close()
}
