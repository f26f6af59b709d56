package lifecycle

import (
	"context"
	"time"
)

// Every calls f now and then at each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// Sleep reports whether ctx has outlasted the pause.
func Sleep(ctx context.Context, pause time.Duration) bool {
	return !Await(ctx, nil, pause) && ctx.Err() == nil
}

// Await reports whether c was ready before limit had passed or ctx had ended.
func Await(ctx context.Context, c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}

// Wake leaves a token in c, unless one is waiting there.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
