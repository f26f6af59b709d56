package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// Entry is one visit to the host. Without Command and Argv it is a login shell.
type Entry struct {
	Command string
	Argv    []string
	// User and From are for the journal.
	User, From string
	Stdio      [3]*os.File
	// Env is the pod's environment, of which little is passed on.
	Env  []string
	Warn func(error)
}

// grace is the time from SIGTERM to SIGKILL.
const grace = 5 * time.Second

// Run returns the program's exit status. When ctx ends, it stops the program
// and all that the program has started.
func (h *Host) Run(ctx context.Context, e Entry) (int, error) {
	if err := h.record(e); err != nil {
		e.Warn(fmt.Errorf("the host's journal did not record this entry: %w", err))
	}
	p, err := there(h, func() (program, error) { return resolve(e) })
	if err != nil {
		return 0, err
	}
	run := h.runPlainly
	if p.isText() {
		// A host whose systemd hangs is one that an admin needs to get into.
		switch m, err := h.connect(ctx); {
		case err == nil:
			defer m.close()
			run = func(ctx context.Context, p program) (int, error) { return m.run(ctx, p, e.User) }
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case !errors.Is(err, errNoSystemd):
			e.Warn(fmt.Errorf("the host's systemd does not answer, so this runs within the pod's limits: %w", err))
		}
	}
	if term.IsTerminal(int(e.Stdio[0].Fd())) && term.IsTerminal(int(e.Stdio[1].Fd())) {
		r, err := h.relayTerminal(e.Stdio[0], e.Stdio[1])
		if err != nil {
			return 0, fmt.Errorf("cannot open a terminal on the host: %w", err)
		}
		defer r.finish()
		p.stdio, p.terminal = [3]*os.File{r.inner, r.inner, r.inner}, true
	}
	return run(ctx, p)
}

// within reports whether a condition came true in time.
func within(limit time.Duration, condition func() bool) bool {
	for end := time.Now().Add(limit); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}
