package supervise

import (
	"runtime"
	"sync"
)

// ReserveThreads leaves the Go runtime with count idle threads, which it never ends.
// It takes one for each system call that blocks, and aborts the process if it must
// then start another and cannot, as at the pod's limit of process ids.
func ReserveThreads(count int) {
	var locked, all sync.WaitGroup
	locked.Add(count)
	for range count {
		all.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	all.Wait()
}
