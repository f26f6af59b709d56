package slurmauth

import (
	"context"
	"errors"
	"syscall"
	"time"

	"sagent/agent/internal/slurmrpc"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
)

const (
	sackTimeout = time.Second
	// fetchTime is ample for a sackd whose controller answers.
	fetchTime = time.Second
	// silenceLimit is long, since a pod that is short of CPU makes a healthy sackd slow.
	silenceLimit = 15 * time.Second
)

// sackdHealth is what the watch remembers about sackd itself.
type sackdHealth struct {
	reload bool // sackd has yet to read a new key or config
	// fetchMayHaveFailed means that the controller was away, or the key another, while sackd may have been fetching.
	fetchMayHaveFailed bool
	silentSince        time.Time
	// staleChecks counts the checks in a row at which sackd had another key.
	staleChecks int
}

func (h *sackdHealth) needsCheck() bool {
	return h.reload || (h.staleChecks > 0 && h.staleChecks <= 2) || !h.silentSince.IsZero()
}
func (h *sackdHealth) controllerWasDown() { h.fetchMayHaveFailed = true }
func (h *sackdHealth) keyChanged()        { h.reload, h.fetchMayHaveFailed = true, true }

// shouldRestart reports, while the controller answers, whether to restart a sackd that has
// no config yet, and would try again only after ten seconds. One that is merely slow is left alone.
func (h *sackdHealth) shouldRestart(seen supervise.Status, awaitsRetry bool) bool {
	if seen.State != supervise.Starting {
		h.fetchMayHaveFailed = false
		return false
	}
	if !awaitsRetry && (!h.fetchMayHaveFailed || time.Since(seen.Since) <= fetchTime) {
		return false
	}
	h.fetchMayHaveFailed, h.reload = false, false
	return true
}

// checkSackd makes sure that a running sackd serves, and with the key in use. Asking
// first also makes SIGHUP safe: a sackd that answers has its handlers.
func (w *watch) checkSackd(ctx context.Context) {
	w.reportFault(&w.sackdFault, w.probeSackd(ctx))
}

// probeSackd tolerates one missing answer or one stale key, which sackd's re-exec can cause.
func (w *watch) probeSackd(ctx context.Context) error {
	h, seen := &w.sackdHealth, w.Service().Status()
	if seen.State != supervise.Running {
		h.silentSince, h.staleChecks = time.Time{}, 0
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sackTimeout)
	defer cancel()
	token, err := slurmrpc.SackToken(ctx, Socket, w.client.Version)
	if err != nil && h.silentSince.IsZero() {
		h.silentSince = time.Now()
		return nil
	} else if err != nil {
		return hint.With(errors.New("sackd does not answer on its socket"), "if that lasts, it is restarted while the controller answers")
	}
	h.silentSince = time.Time{}
	// The signature catches a SIGHUP that was lost, or that sackd could not obey.
	if h.staleChecks++; w.keys.inUse.signer.Signed(token) {
		h.staleChecks = 0
	}
	if h.reload || h.staleChecks > 0 {
		// A successor that has taken over since the question may have no handlers yet.
		h.reload = !w.Service().SignalIf(seen, syscall.SIGHUP)
	}
	if h.staleChecks > 2 {
		return hint.With(errors.New("sackd cannot reload, and still has the old key"),
			"see sackd's lines in the log: this Slurm may not understand the controller's config")
	}
	return nil
}

// restartIfNeeded does what is safe only while the controller answers,
// since a restarted sackd serves nothing until it has fetched its config.
func (w *watch) restartIfNeeded(ctx context.Context) {
	seen := w.Service().Status()
	switch {
	case w.sackdHealth.shouldRestart(seen, w.awaitsRetry.Load()):
		w.Service().Restart(seen)
	case !w.sackdHealth.silentSince.IsZero() && time.Since(w.sackdHealth.silentSince) > silenceLimit:
		w.Log.Warn("restarting the silent sackd")
		w.sackdHealth.silentSince = time.Time{}
		w.Service().Restart(seen)
	case w.sackdHealth.reload:
		w.checkSackd(ctx)
	}
}
