package agent

import (
	"os"
	"syscall"
	"time"
)

func isStop(sig os.Signal) bool {
	return sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT
}

// stepOutcome is what became of a step of the start.
type stepOutcome int

const (
	finished    stepOutcome = iota
	interrupted             // it has returned, after a signal to stop
	abandoned               // it still runs, so what it touches must be left alone
)

// abandonAfter is ample for a step that does not hang.
const abandonAfter = 2 * time.Second

// unlessStopped runs a step of the start, and calls cancel at a signal to stop.
// No signal ends a system call on a dead volume, but the process's exit does.
func unlessStopped(signals <-chan os.Signal, cancel func(), step func() error) (stepOutcome, error) {
	done := make(chan error, 1)
	go func() { done <- step() }()
	var patience <-chan time.Time
	for outcome := finished; ; {
		select {
		case err := <-done:
			return outcome, err
		case <-patience:
			return abandoned, nil
		case sig := <-signals:
			if isStop(sig) && outcome == finished {
				outcome, patience = interrupted, time.After(abandonAfter)
				cancel()
			}
		}
	}
}
