package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"sagent/agent/internal/limits"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
)

const (
	// admissionFile tells the PAM hook what to do, and ownProgram is that hook.
	admissionFile = stateDir + "/limits.json"
	ownProgram    = stateDir + "/sagent"
	sshdPAM       = "/etc/pam.d/sshd"

	sweepInterval = 250 * time.Millisecond
	pruneInterval = time.Minute
	nobodyUID     = 65534
)

// admission is what each session gets.
type admission struct {
	Tree     *limits.Tree // nil without a cgroup
	OOMScore int
}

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

func (l *userLimits) installHook(p *plan, j *mountedJail) error {
	// On a plain host that file is the host's own sshd's too.
	if p.NoSSHD || !p.env.inContainer() {
		return nil
	}
	text, err := json.Marshal(l.admission)
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	return errors.Join(
		atomicfile.Write(admissionFile, text, atomicfile.Options{Mode: 0o600, Volatile: true}),
		atomicfile.Symlink(j.forSSHD(self), ownProgram),
		limits.AddPAMHook(sshdPAM, helperArgv(ownProgram, helpAdmit)...),
	)
}

// admitSession is the PAM hook. Its parent is the process of sshd's from which the whole session descends.
func admitSession(env environment) error {
	var a admission
	text, err := os.ReadFile(admissionFile)
	if err == nil {
		err = json.Unmarshal(text, &a)
	}
	if err != nil {
		return err
	}
	limits.Expose(os.Getppid(), a.OOMScore)
	if a.Tree == nil {
		return nil
	}
	// A static binary cannot ask the directory itself.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	text, err = exec.CommandContext(ctx, env.find("id"), "-u", "--", env.get("PAM_USER")).Output()
	if err != nil {
		return err
	}
	// Root is left free to put things right.
	uid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || uid == 0 {
		return err
	}
	return a.Tree.Admit(uid, os.Getppid())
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
				log.Error(fmt.Sprintf("cannot limit a process of uid %d: %v", uid, err))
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
