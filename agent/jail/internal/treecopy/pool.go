package treecopy

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// workerPool runs tasks that add more tasks. It takes the newest first, which keeps
// a walk deep and not wide, and so its open directories few.
type workerPool struct {
	mu      sync.Mutex
	changed sync.Cond
	stack   []func()
	running int
}

func (c *workerPool) add(task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stack = append(c.stack, task)
	c.changed.Signal()
}

// run returns when first, and all that came of it, is done.
func (c *workerPool) run(size int, first func()) {
	c.changed.L = &c.mu
	c.add(first)
	var workers sync.WaitGroup
	for range size {
		workers.Go(c.work)
	}
	workers.Wait()
}

func (c *workerPool) work() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.stack) > 0 || c.running > 0 {
		if len(c.stack) == 0 {
			c.changed.Wait()
			continue
		}
		task := c.stack[len(c.stack)-1]
		c.stack = c.stack[:len(c.stack)-1]
		c.running++
		c.mu.Unlock()
		task()
		c.mu.Lock()
		c.running--
	}
	c.changed.Broadcast()
}

// localJobs suits work that waits for the CPU more than for a disk.
func localJobs() int { return min(2*runtime.GOMAXPROCS(0), 32) }

// networkJobs is many more, since each call to a network volume is a round trip.
const networkJobs = 64

func isLocal(dir int) bool {
	var about unix.Statfs_t
	if unix.Fstatfs(dir, &about) != nil {
		return false
	}
	switch about.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}
