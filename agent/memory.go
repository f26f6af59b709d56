package agent

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// trimMemory fits the Go runtime to a process that mostly sleeps on a machine
// with hundreds of CPUs, and gives back what starting up used.
func trimMemory(ctx context.Context) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)
	select {
	case <-ctx.Done():
	case <-time.After(2 * time.Second):
		debug.FreeOSMemory()
		releaseProgramPages()
	}
}

// releaseProgramPages unmaps the binary's code and constants, most of which are
// other commands' or were needed only to start. What the daemon still uses comes
// back from the page cache, so its size does not grow with the binary's.
func releaseProgramPages() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	maps, _ := self.ProcMaps() // without them nothing is released
	files := slices.DeleteFunc(maps, func(m *procfs.ProcMap) bool { return m.Inode == 0 })
	// A dynamic linker writes to pages that are then read-only, and those must stay.
	if slices.ContainsFunc(files, func(m *procfs.ProcMap) bool { return m.Inode != files[0].Inode }) {
		return
	}
	for _, m := range files {
		if !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}

// footprint shows a leak, which the resident size hides among the runtime's spare pages.
type footprint struct {
	liveHeap   uint64
	goroutines int
}

func ownFootprint() footprint {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return footprint{live[0].Value.Uint64(), runtime.NumGoroutine()}
}
