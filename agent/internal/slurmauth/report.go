package slurmauth

import (
	"time"

	"sagent/agent/internal/exposition"
	"sagent/agent/internal/lifecycle"
	"sagent/agent/status"
)

// report publishes the controller's state. Each kind of fault is logged once for
// each outage, and the end of the outage once.
func (w *watch) report(p status.Condition) {
	before := w.current().controller.Code
	w.update(func(s *state) {
		if p.Time = time.Now(); p.Code != status.OK && p.Message != s.controller.Message {
			s.lastError = p
		}
		if p.Code == before {
			p.Time = s.controller.Time
		}
		s.controller = p
	})
	switch {
	case p.Code == status.OK && before != status.OK:
		clear(w.reported)
		w.Log.Info(p.Message)
	case p.Code != status.OK && !w.reported[p.Code]:
		w.reported[p.Code] = true
		w.Log.Warn(p.Message, "problem", string(p.Code), "hint", p.Hint)
	}
}

// reportFault sets a fault that lasts, or with nil clears it. It reports whether one has just ended.
func (w *watch) reportFault(fault *lifecycle.Fault, err error) (ended bool) {
	if ended = fault.Set(w.Log, err); err != nil {
		w.update(func(s *state) {
			if now := fault.Get(); now.Time.After(s.lastError.Time) {
				s.lastError = now
			}
		})
	}
	return ended
}

// Report implements lifecycle.Component.
func (s *Sackd) Report(to *status.Status) {
	now, keyFault := s.current(), s.keyFault.Get()
	for _, a := range s.cfg.Controllers {
		to.Controller.Addresses = append(to.Controller.Addresses, a.String())
	}
	to.Key = status.Key{File: s.cfg.KeyFile.Path, Waiting: now.keyWaiting, Error: status.OrNull(keyFault.Message)}
	to.Settings.SackdArgs, to.Settings.KeyIsJWKS = s.cfg.Args, s.cfg.KeyFile.JWKS
	to.NoteError(now.lastError)
	to.SetController(now.controller, s.authenticated())
	for _, fault := range []status.Condition{keyFault, s.cacheFault.Get(), s.sackdFault.Get()} {
		to.Degrade(fault)
	}
	s.Child.Report(to)
}

// Collect implements lifecycle.Collector.
func (s *Sackd) Collect(page *exposition.Page, _ *status.Status) {
	now := s.current()
	page.Gauge("sagent_key_age_seconds", "How long the Slurm key has been in use here.").Add(time.Since(now.keySince).Seconds())
	page.Gauge("sagent_key_waiting", "Whether a new key waits for the controller to accept it.").Add(exposition.Bool(now.keyWaiting))
	if !now.configFetched.IsZero() {
		page.Gauge("sagent_config_age_seconds", "How long ago the controller last served the config.").Add(time.Since(now.configFetched).Seconds())
	}
}
