package lifecycle

import (
	"context"
	"sync/atomic"

	"sagent/agent/internal/supervise"
	"sagent/agent/status"
)

// Child is a Component that keeps one program running. One that does more embeds it.
type Child struct {
	Deps
	Spec supervise.Spec

	service atomic.Pointer[supervise.Service]
}

// Name is the program's, as `sagent status` shows it.
func (c *Child) Name() string { return c.Spec.Name }

// CommandLines implements CommandLiner.
func (c *Child) CommandLines() [][]string { return [][]string{c.Spec.Command.Argv} }

// Run calls ready once the program is supervised, and does not wait for it to serve.
func (c *Child) Run(ctx context.Context, ready func()) error {
	service, err := c.Reaper.Supervise(c.Spec, c.Log)
	if err != nil {
		return err
	}
	c.service.Store(service)
	ready()
	ctx, cancel := AwaitStop(ctx)
	defer cancel()
	service.Stop(ctx)
	return nil
}

// Service is nil until Run has called ready.
func (c *Child) Service() *supervise.Service { return c.service.Load() }

// Report implements Component.
func (c *Child) Report(s *status.Status) {
	service := c.Service()
	if service == nil {
		return
	}
	now := service.Status()
	child := status.Child{Name: now.Name, State: string(now.State), PID: status.OrNull(now.PID), Restarts: now.Restarts, Since: now.Since}
	if now.LastError != "" {
		child.LastError = &status.Condition{Message: now.LastError, Time: now.ErrorTime}
		s.NoteError(status.Condition{Message: now.Name + " " + now.LastError, Time: now.ErrorTime})
	}
	if s.Children = append(s.Children, child); now.State != supervise.Running {
		s.Degrade(status.Condition{Message: now.Name + " is not serving"})
	}
}

// Leftovers is a Component that, when it stops, ends the processes that no
// component before it runs. Users' programs can so talk to Slurm until their last moment.
type Leftovers struct{ Deps }

// Name implements Component.
func (Leftovers) Name() string { return "leftovers" }

// Report implements Component.
func (Leftovers) Report(*status.Status) {}

// Run implements Component.
func (l Leftovers) Run(ctx context.Context, ready func()) error {
	ready()
	ctx, cancel := AwaitStop(ctx)
	defer cancel()
	l.Reaper.Sweep(ctx)
	return nil
}
