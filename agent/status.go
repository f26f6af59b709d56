package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"sagent/agent/internal/sackd"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
	"sagent/internal/version"
)

// Status is the daemon's health, as `sagent status --json` prints it.
type Status struct {
	Schema  int    `json:"schema"`
	Version string `json:"version"`
	// State is "ready", "degraded" (ready, with a fault), "not-ready", "draining" or "stopping".
	State string `json:"state"`
	Ready bool   `json:"ready"`
	// Reasons are all that keeps the state from being "ready"; the gravest is first.
	Reasons    []string         `json:"reasons"`
	Started    time.Time        `json:"started"`
	Auth       Auth             `json:"auth"`
	Jail       *JailStatus      `json:"jail"` // nil without one
	Children   []ChildStatus    `json:"children"`
	Controller ControllerStatus `json:"controller"`
	Key        KeyStatus        `json:"key"`
	Users      *UsersStatus     `json:"users"`
	Limits     *LimitsStatus    `json:"limits"` // nil without any
	Sessions   []SessionStatus  `json:"sessions"`
	LastError  *Fault           `json:"last_error"`
}

// JailStatus is how things stand with the jail.
type JailStatus struct {
	Dir string `json:"dir"`
	// State is "waiting" (for the marker), "preparing" or "ready".
	State string `json:"state"`
	// Mounts are in the daemon's own mount namespace, where no other process sees them at Dir.
	Mounts []MountStatus `json:"mounts"`
}

// MountStatus is one mount that the jail should have.
type MountStatus struct {
	// Path is as a session sees it.
	Path string `json:"path"`
	// Source is a path of the container, or nil for a file system of the jail's own.
	Source  *string `json:"source"`
	Mounted bool    `json:"mounted"`
	// Error says why it is not mounted.
	Error *string `json:"error"`
}

// ChildStatus is one of sackd, sssd, sshd and the main command.
type ChildStatus struct {
	Name string `json:"name"`
	// State is "waiting" (the main command only), "starting", "running", "backoff" or "stopped".
	State     string    `json:"state"`
	PID       *int      `json:"pid"`
	Restarts  int       `json:"restarts"`
	Since     time.Time `json:"since"`
	LastError *Fault    `json:"last_error"`
}

// ControllerStatus is how things stand with the controller.
type ControllerStatus struct {
	Addresses []string `json:"addresses"`
	// State is "ok", "connecting", "unwatched" or the code of a problem.
	State   string    `json:"state"`
	Message *string   `json:"message"`
	Hint    *string   `json:"hint"`
	Since   time.Time `json:"since"`
	// Authenticated stays true once sackd has fetched its config.
	Authenticated bool `json:"authenticated"`
}

// KeyStatus describes the key's file, never its content.
type KeyStatus struct {
	File string `json:"file"`
	// Waiting is true while the file holds a key that is not yet in use.
	Waiting bool    `json:"waiting"`
	Error   *string `json:"error"`
}

// LimitsStatus is how things stand with the users' limits.
type LimitsStatus struct {
	// Cgroup holds the users' cgroups. It is nil if no limit is in force.
	Cgroup *string `json:"cgroup"`
	// Error says what is not in force, and why.
	Error *string `json:"error"`
}

// SessionStatus is one SSH connection whose user has logged in.
type SessionStatus struct {
	User      string    `json:"user"`
	UID       int       `json:"uid"`
	PID       int       `json:"pid"`
	Terminals []string  `json:"terminals"`
	Since     time.Time `json:"since"`
}

// Fault is something that went wrong. It may be over.
type Fault struct {
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
}

// QueryStatus asks the daemon that runs on this machine.
func QueryStatus(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*healthLimit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", statusSocket)
	if err != nil {
		return Status{}, hint.With(errors.New("no daemon answers on "+statusSocket),
			"run this in the container or on the host where `sagent daemon` runs")
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var s Status
	if err := json.NewDecoder(conn).Decode(&s); err != nil {
		return s, hint.With(fmt.Errorf("the daemon did not answer: %w", err), "see its log")
	}
	return s, nil
}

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
	for _, session := range d.sessions() {
		s.Sessions = append(s.Sessions, SessionStatus{session.User, session.UID, session.PID, append([]string{}, session.Terminals...), session.Since})
	}
	d.limits.addTo(&s)
	present := slices.Concat(s.addSlurm(d.slurm.Status()), d.jail.addTo(&s), []string{d.team.addTo(&s)})
	if d.sshd != nil {
		d.sshd.mu.Lock()
		present = append(present, d.sshd.configError)
		s.noteFault(fault(d.sshd.configError, d.sshd.errorTime))
		d.sshd.mu.Unlock()
	}
	s.judge(notReady, present)
	if d.stopping.Load() {
		s.State = "stopping"
	} else if d.drainUntil.Load() != nil {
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
