package maincmd

import (
	"errors"
	"syscall"
	"testing"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/lifecycle"
)

func command(script string, usable chan struct{}) *Command {
	return New(componenttest.Deps(), []string{"sh", "-c", script}, 0o022, nil, usable, func() *int { return nil })
}

func TestItWaitsForSlurmAndGivesItsStatus(t *testing.T) {
	usable := make(chan struct{})
	c := command("exec sleep 100", usable)
	stop := componenttest.Start(t, c)
	componenttest.Await(t, c, `"state":"waiting"`)
	if c.Signal(syscall.SIGINT) {
		t.Error("it took a signal before it had started")
	}
	close(usable)
	componenttest.Await(t, c, `"state":"running"`)
	if err := stop(); !errors.Is(err, lifecycle.Exit(128+syscall.SIGTERM)) {
		t.Errorf("got %v", err)
	}
	if err := command("exit 7", usable).Run(t.Context(), func() {}); !errors.Is(err, lifecycle.Exit(7)) {
		t.Errorf("got %v", err)
	}
}

func TestItDoesNotStartInADrain(t *testing.T) {
	usable := make(chan struct{})
	c := command("exit 7", usable)
	c.Drain(t.Context())
	close(usable)
	componenttest.Check(t, c.Run(t.Context(), func() {}))
}

func TestOnlyARealStartNeedsTheProgram(t *testing.T) {
	c := New(lifecycle.Deps{}, []string{"no such program"}, 0, nil, nil, nil)
	if c.Prepare(&lifecycle.Plan{}) == nil || c.Prepare(&lifecycle.Plan{CheckOnly: true}) != nil {
		t.Error("a start must fail, and --check must not")
	}
}
