package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"sagent/agent/internal/limits"
	"sagent/internal/hint"
)

const (
	sweepInterval = 250 * time.Millisecond
	pruneInterval = time.Minute
	nobodyUID     = 65534
)

// userLimits keeps users' processes in their cgroups. A nil one means that no limit was asked for.
type userLimits struct {
	admission
	containerScore int
	slurmUID       int
	shortfall      error
}

// limitUsers must run before any service starts, since those inherit the daemon's protection.
func (d *daemon) limitUsers(ctx context.Context) *userLimits {
	p := d.plan
	_ = os.Remove(admissionFile) // an earlier daemon's
	if !p.limits.Any() {
		return nil
	}
	l := &userLimits{containerScore: limits.Score(os.Getpid()), slurmUID: p.sackd.User.UID}
	l.OOMScore = limits.SessionScore(l.containerScore)
	_ = limits.SetScore(os.Getpid(), min(l.containerScore, limits.ProtectedScore)) // failing that, the sessions' higher score does it

	switch l.Tree, l.shortfall = limits.Prepare(p.limits, p.env.inContainer()); {
	case l.Tree == nil:
		l.shortfall = fmt.Errorf("user limits are off, since they need a writable cgroup v2: %w", l.shortfall)
	case l.shortfall != nil:
		l.shortfall = fmt.Errorf("some user limits are off: %w", l.shortfall)
	}
	if l.shortfall != nil {
		d.log.Warn(l.shortfall.Error(), "hint", hint.Of(l.shortfall))
	}
	hookErr := l.installHook(p, d.jail)
	if l.Tree == nil {
		return l
	}
	d.log.Info("each user gets a cgroup below "+l.Tree.Dir, "limits", fmt.Sprint(l.Tree.Settings))
	if hookErr != nil {
		d.log.Warn("sessions get their limits a moment after they start: "+hookErr.Error(), "hint", "make "+sshdPAM+" writable")
	}
	go l.sweep(ctx, d.log)
	go every(ctx, pruneInterval, l.Tree.Prune)
	return l
}

// sweep catches what comes without the hook: sessions under UsePAM no, and su.
func (l *userLimits) sweep(ctx context.Context, log *slog.Logger) {
	complained := false
	every(ctx, sweepInterval, func() {
		for _, pid := range l.Tree.Unplaced() {
			uid := ownerOf(pid)
			if !isPerson(uid, l.slurmUID) {
				continue
			}
			limits.Expose(pid, l.OOMScore)
			if err := l.Tree.Admit(uid, pid); err != nil && ownerOf(pid) == uid && !complained {
				complained = true
				log.Error(fmt.Sprintf("cannot limit a process of uid %d: %v", uid, err), "hint", "check that "+l.Tree.Dir+" is still there and writable")
			}
		}
	})
}

func isPerson(uid, slurmUID int) bool {
	return uid > lastSystemUID && uid != nobodyUID && uid != slurmUID
}

// ownerOf is 0 for a process that has ended.
func ownerOf(pid int) int {
	if p, err := procfs.NewProc(pid); err == nil {
		if status, err := p.NewStatus(); err == nil {
			return int(status.UIDs[0])
		}
	}
	return 0
}

// unprotected is the OOM score for a child that starts users' programs, or nil for the daemon's.
func (l *userLimits) unprotected() *int {
	if l == nil {
		return nil
	}
	return &l.containerScore
}

// addTo reports no fault: the pod works as well as it did before it had limits.
func (l *userLimits) addTo(s *Status) {
	if l == nil {
		return
	}
	s.Limits = &LimitsStatus{}
	if l.Tree != nil {
		s.Limits.Cgroup = &l.Tree.Dir
	}
	if l.shortfall != nil {
		s.Limits.Error = new(l.shortfall.Error())
	}
}
