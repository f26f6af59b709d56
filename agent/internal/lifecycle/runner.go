package lifecycle

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// startPatience is ample for a component that is told to stop while it starts.
	// No signal ends a system call on a dead volume, but the process's exit does.
	startPatience = 2 * time.Second
	// killTime is what a component may take past its deadline, to kill its process.
	killTime = time.Second
	// sharePercent of the grace period is kept for each component that has a process yet to stop.
	sharePercent = 4
)

// Runner runs components in order, and stops them in reverse.
type Runner struct {
	components []Component
	grace      time.Duration
	log        *slog.Logger

	// readyCount is how many of the components have called ready.
	readyCount         atomic.Int32
	started            chan struct{}
	draining, stopping atomic.Bool
}

// NewRunner returns one whose stop takes about grace at most.
func NewRunner(components []Component, grace time.Duration, log *slog.Logger) *Runner {
	return &Runner{components: components, grace: grace, log: log, started: make(chan struct{})}
}

// Started is closed once every component is ready.
func (r *Runner) Started() <-chan struct{} { return r.started }

// Stopping is true once the first component has been told to stop.
func (r *Runner) Stopping() bool { return r.stopping.Load() }

// IsStop reports whether a signal asks the daemon to stop.
func IsStop(sig os.Signal) bool {
	return sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT
}

// running is one call of a component's Run.
type running struct {
	Component
	cancel      context.CancelCauseFunc
	ready, done chan struct{}
	err         error // set before done is closed
}

func start(c Component, failed chan<- struct{}) *running {
	ctx, cancel := context.WithCancelCause(context.Background())
	run := &running{Component: c, cancel: cancel, ready: make(chan struct{}), done: make(chan struct{})}
	ready := sync.OnceFunc(func() { close(run.ready) })
	go func() {
		defer close(run.done)
		if run.err = c.Run(ctx, ready); run.err != nil {
			Wake(failed)
		} else {
			ready()
		}
	}()
	return run
}

// Run returns after a signal to stop, or with the error of a component.
func (r *Runner) Run(signals <-chan os.Signal) error {
	var all []*running
	failed := make(chan struct{}, 1)
	for _, c := range r.components {
		run := start(c, failed)
		all = append(all, run)
		for starting := true; starting; {
			select {
			case <-run.ready:
				starting = false
			case <-failed:
				return r.stop(all, syscall.SIGTERM)
			case sig := <-signals:
				if IsStop(sig) {
					_ = r.stop(all, syscall.SIGTERM) // a start that was interrupted has not failed
					return nil
				}
			}
		}
		r.readyCount.Add(1)
	}
	close(r.started)
	return r.stop(all, r.serve(signals, failed))
}

// serve acts on signals, and returns the one with which to stop.
func (r *Runner) serve(signals <-chan os.Signal, failed <-chan struct{}) syscall.Signal {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var drained <-chan struct{}
	for {
		select {
		case <-failed:
			return syscall.SIGTERM
		case <-drained:
			return syscall.SIGTERM
		case received := <-signals:
			switch sig, _ := received.(syscall.Signal); {
			case sig == syscall.SIGTERM && drained == nil:
				// Keep draining even if the main command exits.
				drained, failed = r.drain(ctx), nil
			case sig != syscall.SIGTERM && slices.ContainsFunc(those[Signaler](r.components), func(s Signaler) bool { return s.Signal(sig) }):
			case IsStop(sig):
				return sig
			case sig == syscall.SIGHUP:
				r.log.Info("reloading on SIGHUP")
				for _, c := range those[Reloader](r.components) {
					c.Reload()
				}
			}
		}
	}
}

// those returns the components that implement an optional interface.
func those[T any](components []Component) (found []T) {
	for _, c := range components {
		if match, ok := c.(T); ok {
			found = append(found, match)
		}
	}
	return found
}

func (r *Runner) drain(ctx context.Context) <-chan struct{} {
	r.draining.Store(true)
	var drainers sync.WaitGroup
	for _, c := range those[Drainer](r.components) {
		drainers.Go(func() { c.Drain(ctx) })
	}
	done := make(chan struct{})
	go func() {
		drainers.Wait()
		close(done)
	}()
	return done
}

// stop gives each component all the time that the others have left, less the shares of those that stop later.
func (r *Runner) stop(all []*running, sig syscall.Signal) (err error) {
	r.stopping.Store(true)
	r.log.Info("stopping")
	NotifyStopping(r.grace)
	began := time.Now()
	for i, run := range slices.Backward(all) {
		later := len(those[CommandLiner](r.components[:i]))
		deadline := began.Add(r.grace / 100 * time.Duration(max(50, 100-sharePercent*later)))
		if !isClosed(run.ready) {
			deadline = time.Now().Add(min(startPatience, time.Until(deadline)))
		}
		run.cancel(stopOrder{sig, deadline})
		select {
		case <-run.done:
			err = cmp.Or(run.err, err)
		case <-time.After(max(0, time.Until(deadline)) + killTime):
			r.log.Warn(run.Name()+" hangs, so the daemon stops without it", "hint", "check that the pod's volumes answer")
		}
	}
	return err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
