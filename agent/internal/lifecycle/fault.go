package lifecycle

import (
	"log/slog"
	"sync"
	"time"

	"sagent/agent/status"
)

// Fault is the latest result of something that a component does again and again. The zero value is no fault.
type Fault struct {
	mu  sync.Mutex
	now status.Condition
}

// Set takes nil for a success. It logs a fault when it begins or changes, and reports whether one has just ended.
func (f *Fault) Set(log *slog.Logger, err error) (ended bool) {
	c := status.Of(err)
	before := f.Swap(c)
	if err != nil && c.Message != before.Message {
		log.Error(c.Message, "hint", c.Hint)
	}
	return err == nil && before.Message != ""
}

// Swap logs nothing, and returns the condition before.
func (f *Fault) Swap(c status.Condition) (before status.Condition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if before = f.now; c.Message != before.Message {
		c.Time = time.Now()
		f.now = c
	}
	return before
}

// Get returns a condition without a message while all is well.
func (f *Fault) Get() status.Condition {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.now
}
