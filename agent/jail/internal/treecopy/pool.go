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

func (p *workerPool) add(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stack = append(p.stack, task)
	p.changed.Signal()
}

// run returns when first, and all that came of it, is done.
func (p *workerPool) run(size int, first func()) {
	p.changed.L = &p.mu
	p.add(first)
	var workers sync.WaitGroup
	for range size {
		workers.Go(p.work)
	}
	workers.Wait()
}

func (p *workerPool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.stack) > 0 || p.running > 0 {
		if len(p.stack) == 0 {
			p.changed.Wait()
			continue
		}
		task := p.stack[len(p.stack)-1]
		p.stack = p.stack[:len(p.stack)-1]
		p.running++
		p.mu.Unlock()
		task()
		p.mu.Lock()
		p.running--
	}
	p.changed.Broadcast()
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
