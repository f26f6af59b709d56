package agent

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"sagent/agent/internal/sessions"
)

const (
	drainInterval = 250 * time.Millisecond
	// lastCall is how long before the end people are told once more.
	lastCall = time.Minute
	// jobLinger lets a script start its next srun, and the last output reach its reader.
	jobLinger = 2 * time.Second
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

// drainClock decides how long a drain lasts.
type drainClock struct {
	sessionsUntil, jobsUntil time.Time
	lastJob                  time.Time
}

func newDrainClock(now time.Time, forSessions, forJobs time.Duration) *drainClock {
	return &drainClock{sessionsUntil: now.Add(forSessions), jobsUntil: now.Add(max(forSessions, forJobs))}
}

// waitsFor returns what still holds the drain, or nil if nothing does.
func (c *drainClock) waitsFor(now time.Time, open int, jobs []sessions.JobClient) *DrainStatus {
	if len(jobs) > 0 {
		c.lastJob = now
	}
	s := &DrainStatus{Jobs: []JobClientStatus{}}
	if open > 0 && now.Before(c.sessionsUntil) {
		s.Until, s.Sessions = c.sessionsUntil, open
	}
	if now.Sub(c.lastJob) < jobLinger && now.Before(c.jobsUntil) {
		s.Until = c.jobsUntil
		for _, job := range jobs {
			s.Jobs = append(s.Jobs, JobClientStatus{job.Command, job.PID, job.UID})
		}
	}
	if s.Until.IsZero() {
		return nil
	}
	return s
}

// drain turns the pod unready, and returns a channel that closes when the daemon may
// stop. It returns nil if it may stop now. sshd goes on listening, since a Service takes
// a while to forget a pod, and somebody may need a second session to save their work.
func (d *daemon) drain(ctx context.Context) <-chan struct{} {
	clock := newDrainClock(time.Now(), d.plan.Drain, d.plan.DrainJobs)
	first := clock.waitsFor(time.Now(), len(d.sessions()), sessions.JobClients())
	if first == nil {
		return nil
	}
	d.draining.Store(first)
	d.log.Info("draining; a second SIGTERM stops at once",
		"sessions", first.Sessions, "jobs", len(first.Jobs), "limit", time.Until(first.Until).Round(time.Second).String())
	notifyStopping(time.Until(clock.jobsUntil) + d.plan.Grace)

	ctx, cancel := context.WithCancel(ctx)
	told := drainNotices{}
	go every(ctx, drainInterval, func() {
		open, jobs := d.sessions(), sessions.JobClients()
		if s := clock.waitsFor(time.Now(), len(open), jobs); s != nil {
			d.draining.Store(s)
			told.tell(open, s)
			return
		}
		switch {
		case len(jobs) > 0:
			d.log.Warn("the drain's time is up, which ends the jobs of srun and salloc here", "jobs", len(jobs), "hint", "raise --drain-jobs")
		case len(open) == 0:
			d.log.Info("no session is left, and no srun or salloc")
		default:
			d.log.Info("no srun or salloc is left")
		}
		cancel()
	})
	return ctx.Done()
}

// reason names nobody, since /readyz shows it to any peer.
func (s *DrainStatus) reason() string {
	var what []string
	if s.Sessions > 0 {
		what = append(what, fmt.Sprintf("SSH sessions (%d)", s.Sessions))
	}
	if len(s.Jobs) > 0 || s.Sessions == 0 {
		what = append(what, fmt.Sprintf("srun and salloc (%d)", len(s.Jobs)))
	}
	return "the pod is draining until " + s.Until.UTC().Format(time.RFC3339) + " at the latest, and waits for " + strings.Join(what, " and for ")
}

// drainNotices are those that terminals have had.
type drainNotices map[drainNotice]bool

type drainNotice struct {
	pid      int
	terminal string
	until    time.Time
	last     bool
}

func (told drainNotices) tell(open []sessions.Session, s *DrainStatus) {
	left := time.Until(s.Until)
	for _, session := range open {
		for _, terminal := range session.Terminals {
			if n := (drainNotice{session.PID, terminal, s.Until, left <= lastCall}); !told[n] {
				told[n] = true
				sessions.Tell(terminal, s.notice(left))
			}
		}
	}
}

func (s *DrainStatus) notice(left time.Duration) string {
	host, _ := os.Hostname() // the message reads well enough without it
	text := fmt.Sprintf("sagent: the login node %s is shutting down in %s, at %s", host, left.Round(time.Second), s.Until.UTC().Format("15:04:05 MST"))
	if len(s.Jobs) > 0 || s.Sessions == 0 {
		return text + ", or sooner if every srun and salloc here has ended. Save your work, and start no more of those here. Batch jobs go on."
	}
	return text + ". Save your work and log out. Batch jobs go on."
}
