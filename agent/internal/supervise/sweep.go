package supervise

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// sweepTime is all that stray processes get, so that one which ignores
// SIGTERM does not hold the pod for the whole grace period.
const sweepTime = 3 * time.Second

// Sweep asks every process in the container to end, except those of the services
// that still run, and waits for them a little. They would otherwise get only
// the SIGKILL that follows the exit of PID 1. Anywhere else it does nothing.
func (r *Reaper) Sweep(ctx context.Context) {
	// A /proc of another PID namespace would name the wrong processes.
	if self, _ := os.Readlink("/proc/self"); os.Getpid() != 1 || self != "1" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTime)
	defer cancel()
	for _, pid := range r.strays() {
		_ = unix.Kill(pid, unix.SIGTERM)
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	for len(r.strays()) > 0 && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

func (r *Reaper) strays() (pids []int) {
	var sessions []int
	r.mu.Lock()
	services, children := slices.Clone(r.services), maps.Clone(r.children)
	r.mu.Unlock()
	for _, s := range services {
		s.mu.Lock()
		if !s.stopping.Load() && s.session != 0 {
			sessions = append(sessions, s.session)
		}
		s.mu.Unlock()
	}
	all, _ := procfs.AllProcs() // with no list there is nobody to ask
	for _, p := range all {
		sid, err := unix.Getsid(p.PID)
		if child := children[p.PID]; p.PID != 1 && err == nil && !slices.Contains(sessions, sid) && (child == nil || !child.spared) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}
