package supervise

import (
	"runtime/pprof"
	"sync"
	"syscall"
	"testing"
)

func TestCallsThatBlockTakeReservedThreads(t *testing.T) {
	const calls = 100
	ReserveThreads(calls + 50)
	threads := pprof.Lookup("threadcreate")
	before := threads.Count()
	var all sync.WaitGroup
	for range calls {
		all.Go(func() {
			for left := syscall.NsecToTimespec(300e6); syscall.Nanosleep(&left, &left) != nil; {
				continue // a signal cut it short
			}
		})
	}
	if all.Wait(); threads.Count() != before {
		t.Errorf("the threads went from %d to %d", before, threads.Count())
	}
}
