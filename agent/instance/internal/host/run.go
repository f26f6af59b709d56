package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Entry is one command to run on the host. Without Command and Argv it is a login shell.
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

// Run returns the program's exit status. When ctx ends, it stops the program
// and all that the program has started.
func (h *Host) Run(ctx context.Context, e Entry) (int, error) {
	if err := h.record(e); err != nil {
		e.Warn(fmt.Errorf("the host's journal did not record this entry: %w", err))
	}
	p, err := onHost(h, func() (program, error) { return resolve(e) })
	if err != nil {
		return 0, err
	}
	status, err := h.runAsUnit(ctx, p, e.User)
	reason, ok := errors.AsType[noUnit](err)
	if !ok || ctx.Err() != nil {
		return status, err
	}
	// A host whose systemd is in trouble is one that an admin needs to get into.
	if !errors.Is(reason.error, errNoSystemd) {
		caution := ""
		if !h.sharesPIDs() {
			caution = ", and the pod's process ids, so use no kill or pkill"
		}
		e.Warn(fmt.Errorf("this runs with the pod's limits%s: %w", caution, reason.error))
	}
	return h.onTerminal(p, func(p program) (int, error) { return h.runAsChild(ctx, p) })
}

// noUnit says why a program is not a unit. It has not run.
type noUnit struct{ error }

func (h *Host) runAsUnit(ctx context.Context, p program, user string) (int, error) {
	m, err := h.connect(ctx)
	if errors.Is(err, errNoSystemd) {
		return 0, noUnit{err}
	} else if err != nil {
		return 0, noUnit{fmt.Errorf("the host's systemd does not answer: %w", err)}
	}
	defer m.Close()
	noCharacter := func(r rune) bool { return unicode.Is(unicode.Noncharacter_Code_Point, r) }
	if text := strings.Join(p.argv, " "); !utf8.ValidString(text) || strings.ContainsFunc(text, noCharacter) {
		return 0, noUnit{errors.New("systemd takes only commands in UTF-8")}
	}
	return h.onTerminal(p, func(p program) (int, error) { return m.run(ctx, p, user) })
}

func (h *Host) sharesPIDs() bool {
	ours, _ := os.Readlink("/proc/self/ns/pid") // both were read to find the host
	theirs, _ := os.Readlink(h.Proc + "/1/ns/pid")
	return ours == theirs
}

// onTerminal gives the program a terminal of the host's, if it has one of the pod's.
func (h *Host) onTerminal(p program, run func(program) (int, error)) (int, error) {
	if term.IsTerminal(int(p.stdio[0].Fd())) && term.IsTerminal(int(p.stdio[1].Fd())) {
		r, err := h.relayTerminal(p.stdio[0], p.stdio[1])
		if err != nil {
			return 0, fmt.Errorf("cannot open a terminal on the host: %w", err)
		}
		defer r.finish()
		p.stdio, p.terminal = [3]*os.File{r.inner, r.inner, r.inner}, true
	}
	return run(p)
}
