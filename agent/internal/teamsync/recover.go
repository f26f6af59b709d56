package teamsync

import (
	"context"
	"time"

	"sagent/agent/internal/lifecycle"
	"sagent/userctl"
)

const (
	recoverInterval = 5 * time.Second
	// recoverPause follows a failure, which may need an admin.
	recoverPause = 5 * time.Minute
)

// recoverChanges finishes changes that were cut off, here or on another pod, whose locks would
// keep useradd out. Once running, it leaves a deletion alone that an admin has interrupted.
func (w *Watch) recoverChanges(ctx context.Context) {
	accounts := userctl.Manager{Root: w.root}
	// This may go on deleting a home for hours, and nothing waits for that.
	if accounts.Unfinished() {
		go w.recover(ctx)
	}
	var seen bool
	var failedAt time.Time
	lifecycle.Every(ctx, recoverInterval, func() {
		// A change that is seen for the first time is likely to be under way.
		blocking := accounts.Blocking()
		if blocking && seen && time.Since(failedAt) > recoverPause && !w.recover(ctx) {
			failedAt = time.Now()
		}
		seen = blocking
	})
}

// recover reports whether it succeeded.
func (w *Watch) recover(ctx context.Context) bool {
	run := w.run(ctx, true)
	for _, text := range append(run.Warnings, run.Failure.Message) {
		if text != "" {
			w.Log.Warn("users: " + text)
		}
	}
	return run.Failure.Message == ""
}
