package sessions

import (
	"sync"
	"time"
)

// recentShare is how long a result stays in use, as a multiple of the time that it took.
const recentShare = 10

// Recent holds a result that is costly to get, such as a scan of /proc. However
// many callers ask, getting it takes at most a tenth of one CPU.
type Recent[T any] struct {
	mu    sync.Mutex
	value T
	until time.Time
}

// Get returns a value that the caller must not change.
func (r *Recent[T]) Get(compute func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if began := time.Now(); !began.Before(r.until) {
		r.value = compute()
		r.until = time.Now().Add(recentShare * time.Since(began))
	}
	return r.value
}
