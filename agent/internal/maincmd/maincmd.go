// Package maincmd runs the daemon's main command, once Slurm is usable. Unlike a
// service it runs once, and the daemon ends with its exit status.
package maincmd

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"sagent/agent/internal/environ"
	"sagent/agent/internal/jailmount"
	"sagent/agent/internal/lifecycle"
	"sagent/agent/internal/supervise"
	"sagent/agent/status"
	"sagent/internal/hint"
)

// Command is the component.
type Command struct {
	lifecycle.Deps
	argv        []string
	umask       int
	jail        *jailmount.Jail
	slurmUsable <-chan struct{}
	oomScore    func() *int

	created  time.Time
	draining atomic.Bool
	process  atomic.Pointer[process]
}

type process struct {
	*supervise.Process
	since time.Time
}

// New takes the umask that the daemon inherited.
func New(d lifecycle.Deps, argv []string, umask int, jail *jailmount.Jail, slurmUsable <-chan struct{}, oomScore func() *int) *Command {
	return &Command{Deps: d, argv: argv, umask: umask, jail: jail, slurmUsable: slurmUsable, oomScore: oomScore, created: time.Now()}
}

// Name implements lifecycle.Component.
func (*Command) Name() string { return "main" }

// CommandLines implements lifecycle.CommandLiner.
func (c *Command) CommandLines() [][]string { return [][]string{c.argv} }

// Prepare implements lifecycle.Preparer.
func (c *Command) Prepare(plan *lifecycle.Plan) error {
	if !plan.CheckOnly && c.jail == nil && c.Env.Command(c.argv[0]) == "" {
		return environ.NotFound("the main command", c.argv[0])
	}
	return nil
}

// Run returns a lifecycle.Exit if the command has run.
func (c *Command) Run(ctx context.Context, ready func()) error {
	ready()
	select {
	case <-c.slurmUsable:
	case <-ctx.Done():
	}
	if ctx.Err() != nil || c.draining.Load() {
		return nil
	}
	c.Log.Info("Slurm is usable; starting the main command", "command", c.argv[0])
	command := supervise.Command{Path: c.Env.Command(c.argv[0]), Argv: c.argv, Env: c.Env.ForChildren(), OOMScore: c.oomScore()}
	p, err := c.Reaper.StartAttached(c.jail.Inside(command), [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, c.umask)
	if err != nil {
		return hint.With(fmt.Errorf("cannot start the main command: %w", err),
			"check that it is built for this machine, or that a script starts with a #! line and has no CRLF line ends")
	}
	c.process.Store(&process{p, time.Now()})
	select {
	case <-p.Done():
	case <-ctx.Done():
		limit, cancel := lifecycle.AwaitStop(ctx)
		defer cancel()
		if !p.Stop(limit, lifecycle.StopSignal(ctx)) {
			c.Log.Warn("the main command did not stop in time and was killed", "hint", "raise --grace and the pod's grace period")
			return lifecycle.Exit(128 + syscall.SIGKILL)
		}
	}
	c.Log.Info("the main command " + p.Wait().String())
	return lifecycle.Exit(p.Wait().Code())
}

// Drain keeps a command that has not started from starting.
func (c *Command) Drain(context.Context) { c.draining.Store(true) }

// Signal passes sig on, once the command has started.
func (c *Command) Signal(sig syscall.Signal) bool {
	p := c.process.Load()
	if p != nil {
		p.Signal(sig)
	}
	return p != nil
}

// Report implements lifecycle.Component.
func (c *Command) Report(s *status.Status) {
	child := status.Child{Name: c.Name(), State: "waiting", Since: c.created}
	if p := c.process.Load(); p != nil {
		child.State, child.PID, child.Since = string(supervise.Running), &p.PID, p.since
	}
	s.Children = append(s.Children, child)
}
