package treecopy

import (
	"golang.org/x/sys/unix"
)

// flushing runs a copy and then flushes the target's file system.
func (c *copier) flushing(run func() error) error {
	if err := run(); err != nil {
		return err
	}
	return c.blame(".", again(func() error { return unix.Syncfs(c.top) }))
}
