package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"sagent/agent/internal/sackd"
	"sagent/agent/internal/supervise"
	"sagent/internal/version"
)

func (d *daemon) status(ctx context.Context) Status {
	s := Status{
		Schema: 1, Version: version.Version, Started: d.started, Auth: d.plan.Auth,
		Children: []ChildStatus{}, Sessions: []SessionStatus{}, Key: KeyStatus{File: d.plan.sackd.KeyFile.Path},
		Controller: ControllerStatus{Addresses: []string{}, State: string(sackd.Connecting), Since: d.started},
	}
	for _, a := range d.plan.sackd.Controllers {
		s.Controller.Addresses = append(s.Controller.Addresses, a.String())
	}
	if step := d.startup.Load(); step != nil {
		s.Jail = &JailStatus{d.plan.jail.Dir, step.jailState, []MountStatus{}}
		s.judge(errors.New(step.reason), nil)
		return s
	}
	notReady := d.ready(ctx)
	s.Children = append(s.Children, d.children()...)
	for _, session := range d.recentSessions.get(d.sessions) {
		s.Sessions = append(s.Sessions, SessionStatus{session.User, session.UID, session.PID, append([]string{}, session.Terminals...), session.Since})
	}
	d.limits.addTo(&s)
	present := slices.Concat(s.addSlurm(d.slurm.Status()), d.jail.addTo(&s), []string{d.team.addTo(&s), d.state.addTo(&s)})
	present = append(d.secrets.addTo(&s), present...)
	if d.sshd != nil {
		present = append(present, d.sshd.guard.faults()...)
		d.sshd.mu.Lock()
		present = append(present, d.sshd.configError)
		s.noteFault(fault(d.sshd.configError, d.sshd.errorTime))
		d.sshd.mu.Unlock()
	}
	s.judge(notReady, present)
	if d.stopping.Load() {
		s.State = "stopping"
	} else if s.Drain = d.draining.Load(); s.Drain != nil {
		s.State = "draining"
	}
	return s
}

// addSlurm returns the faults that last, and "" for each that does not.
func (s *Status) addSlurm(slurm sackd.Status) (present []string) {
	s.Key.Waiting, s.Key.Error = slurm.KeyWaiting, orNull(slurm.KeyError)
	s.LastError = fault(slurm.LastError, slurm.ErrorTime)
	s.Controller = ControllerStatus{
		s.Controller.Addresses, string(slurm.Code), orNull(slurm.Message), orNull(slurm.Hint), slurm.Since, slurm.Authenticated,
	}
	if slurm.Code.Fault() {
		present = append(present, slurm.Message)
	}
	return append(present, slurm.KeyError, slurm.CacheError, slurm.SackdError)
}

// judge sets the overall state. present holds the faults that last, and "" for each that does not.
func (s *Status) judge(notReady error, present []string) {
	for _, c := range s.Children {
		if c.LastError != nil {
			s.noteFault(&Fault{c.Name + " " + c.LastError.Message, c.LastError.Time})
		}
		if c.State != string(supervise.Running) && c.Name != mainName {
			present = append(present, c.Name+" is not serving")
		}
	}
	s.Reasons = slices.DeleteFunc(present, func(reason string) bool { return reason == "" })
	switch {
	case notReady != nil:
		s.State, s.Reasons = "not-ready", slices.Insert(s.Reasons, 0, notReady.Error())
	case len(s.Reasons) > 0:
		s.State, s.Ready = "degraded", true
	default:
		s.State, s.Ready = "ready", true
	}
}

func (s *Status) noteFault(f *Fault) {
	if f != nil && (s.LastError == nil || f.Time.After(s.LastError.Time)) {
		s.LastError = f
	}
}

const mainName = "main"

func (d *daemon) children() (all []ChildStatus) {
	services := d.backServices()
	if d.sshd != nil {
		services = append(services, d.sshd.service)
	}
	for _, service := range services {
		s := service.Status()
		all = append(all, ChildStatus{s.Name, string(s.State), orNull(s.PID), s.Restarts, s.Since, fault(s.LastError, s.ErrorTime)})
	}
	if main := d.main.Load(); main != nil {
		return append(all, ChildStatus{Name: mainName, State: string(supervise.Running), PID: &main.PID, Since: main.since})
	} else if len(d.plan.Command) > 0 {
		return append(all, ChildStatus{Name: mainName, State: "waiting", Since: d.started})
	}
	return all
}

func fault(message string, at time.Time) *Fault {
	if message == "" {
		return nil
	}
	return &Fault{message, at}
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
