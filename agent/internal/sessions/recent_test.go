package sessions

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersAtOnceShareOneScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Recent[int]
		scans := 0
		scan := func() int { time.Sleep(time.Second); scans++; return scans }
		r.Get(scan)
		var callers sync.WaitGroup
		for range 64 {
			callers.Go(func() { r.Get(scan) })
		}
		callers.Wait()
		time.Sleep(recentShare * time.Second)
		if got := r.Get(scan); got != 2 {
			t.Errorf("got scan %d, want the second", got)
		}
	})
}
