package supervise

import (
	"math/rand/v2"
	"time"
)

const (
	firstDelay = 100 * time.Millisecond
	// maxDelay leaves time to start, and still recover within five seconds of a fault's end.
	maxDelay = 3 * time.Second
	// stableAfter is how long a run must last to end a crash loop.
	stableAfter = 10 * time.Second
)

// backoff is the pause after the nth failure in a row. The jitter keeps a
// fleet of pods from restarting in step.
func backoff(failures int) time.Duration {
	ceiling := min(firstDelay<<min(failures-1, 16), maxDelay)
	return ceiling/2 + rand.N(ceiling/2)
}
