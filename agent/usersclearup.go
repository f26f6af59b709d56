package agent

import (
	"context"
	"time"

	"sagent/userctl"
)

const (
	clearUpInterval = 5 * time.Second
	// clearUpPause follows a failure, which may need an admin.
	clearUpPause = 5 * time.Minute
)

// clearUp finishes changes that were cut off, here or on another pod, whose locks would
// keep useradd out. Once running, it leaves a deletion alone that an admin has interrupted.
func (w *teamWatch) clearUp(ctx context.Context) {
	accounts := userctl.Manager{Root: w.root}
	// This may go on deleting a home for hours, and nothing waits for that.
	if accounts.Unfinished() {
		go w.recover(ctx)
	}
	var seen bool
	var failedAt time.Time
	every(ctx, clearUpInterval, func() {
		// A change that is seen for the first time is likely to be under way.
		blocking := accounts.Blocking()
		if blocking && seen && time.Since(failedAt) > clearUpPause && !w.recover(ctx) {
			failedAt = time.Now()
		}
		seen = blocking
	})
}

// recover reports whether it succeeded.
func (w *teamWatch) recover(ctx context.Context) bool {
	run := w.run(ctx, "recover")
	for _, text := range append(run.Warnings, run.Error) {
		if text != "" {
			w.log.Warn("users: " + text)
		}
	}
	return run.Error == ""
}
