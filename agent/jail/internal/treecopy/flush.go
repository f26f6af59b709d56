package treecopy

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"
)

const flushPause = 40 * time.Millisecond

// flushing flushes the target's file system after a copy. With early it also
// does so meanwhile: left alone, the kernel would keep a disk idle until the end.
func (c *copier) flushing(early bool, run func() error) error {
	finished := make(chan error, 1)
	go func() { finished <- run() }()
	var failed error // a lost write is reported to one call only
	for {
		var due <-chan time.Time
		if early {
			due = time.After(flushPause)
		}
		select {
		case <-due:
			failed = cmp.Or(failed, c.flush())
		case err := <-finished:
			if err = cmp.Or(err, failed); err != nil {
				return err
			}
			return c.flush()
		}
	}
}

func (c *copier) flush() error { return c.withPath(".", flushVolume(c.top)) }

func flushVolume(dir int) error { return retry(func() error { return unix.Syncfs(dir) }) }
