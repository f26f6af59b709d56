package agent

import (
	"context"
	"fmt"
	"os"
	"time"

	"sagent/agent/internal/sessions"
)

const (
	drainInterval = 250 * time.Millisecond
	// lastCall is how long before the end people are told once more.
	lastCall = time.Minute
)

func (d *daemon) sessions() []sessions.Session {
	if d.sshd == nil {
		return nil
	}
	owners := []int{os.Getpid()}
	if listener := d.sshd.service.Status().PID; listener != 0 {
		owners = append(owners, listener)
	}
	return sessions.List(owners...)
}

// drain turns the pod unready. The channel closes when the last session has
// ended or the time is up. sshd goes on listening, since a Service takes a while
// to forget a pod, and somebody may need a second session to save their work.
func (d *daemon) drain(ctx context.Context) <-chan struct{} {
	until := time.Now().Add(d.plan.Drain)
	d.drainUntil.Store(&until)
	d.log.Info("draining; a second SIGTERM stops at once", "sessions", len(d.sessions()), "limit", d.plan.Drain.String())
	notifyStopping(d.plan.Drain + d.plan.Grace)

	ctx, cancel := context.WithDeadline(ctx, until)
	type notice struct {
		pid      int
		terminal string
		last     bool
	}
	told := map[notice]bool{}
	host, _ := os.Hostname() // the message reads well enough without it
	go every(ctx, drainInterval, func() {
		open, left := d.sessions(), time.Until(until)
		if len(open) == 0 {
			d.log.Info("no session is left")
			cancel()
		}
		for _, s := range open {
			for _, terminal := range s.Terminals {
				if n := (notice{s.PID, terminal, left <= lastCall}); !told[n] {
					told[n] = true
					sessions.Tell(terminal, drainNotice(host, left, until))
				}
			}
		}
	})
	return ctx.Done()
}

func drainNotice(host string, left time.Duration, until time.Time) string {
	return fmt.Sprintf("sagent: the login node %s is shutting down in %s, at %s. Save your work and log out. "+
		"Batch jobs go on; what you started here with srun or salloc will end.", host, left.Round(time.Second), until.UTC().Format("15:04:05 MST"))
}
