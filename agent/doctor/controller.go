package doctor

import (
	"cmp"
	"errors"
	"os/exec"

	"sagent/agent/internal/sackd"
)

// contact is how things stand with the controller. Its code is "" if no controller is known.
type contact struct {
	sackd.Examination
	// direct means that the doctor asked with the key. Otherwise it has the word of the daemon or of scontrol.
	direct bool
}

// portOpen is a controller that takes connections, but that nothing here can ask.
const portOpen sackd.Code = "port-open"

func (n *node) makeContact() contact {
	controllers := n.controllers()
	if key, err := n.key(); err == nil && controllers != nil && !n.munge && !n.sackd.UsesTLS() && !n.rotating() {
		version, _ := n.version() // the versions check tells
		e := sackd.Examine(n.ctx, controllers, key, version)
		// A node with a slurm.conf of its own needs no config from the controller.
		if e.Code != sackd.NotConfigless || n.given != nil {
			return contact{e, true}
		}
	}
	return contact{Examination: sackd.Examination{Problem: n.hearsay(controllers)}}
}

func (n *node) hearsay(controllers []sackd.Address) sackd.Problem {
	if d := n.daemon; d != nil && !n.munge && d.Controller.Message != nil && d.Controller.State != string(sackd.Unwatched) {
		return sackd.Problem{Code: sackd.Code(d.Controller.State), Message: *d.Controller.Message, Hint: *cmp.Or(d.Controller.Hint, new(""))}
	}
	if controllers == nil {
		return sackd.Problem{}
	}
	p := sackd.Knock(n.ctx, controllers)
	if p.Code != sackd.OK {
		return p
	}
	// Where another check fails for the cause, scontrol would add nothing.
	if n.munge && !listens(n.mungeSocket()) || !n.munge && !exists(sackd.Socket) {
		return sackd.Problem{Code: portOpen, Message: p.Message}
	}
	_, err := n.settings()
	switch {
	case err == nil:
		return sackd.Problem{Code: sackd.OK, Message: "the controller answers scontrol"}
	case errors.Is(err, exec.ErrNotFound):
		return sackd.Problem{Code: portOpen, Message: p.Message}
	}
	return sackd.Problem{Code: sackd.NoAnswer, Message: p.Message + ", but " + err.Error(),
		Hint: "check that both sides have the same key, the same AuthType and the same time; the controller's log says which differs"}
}

// answers reports whether the controller takes this node's credentials.
func (c contact) answers() bool { return c.Code == sackd.OK || c.Code == sackd.UIDMismatch }

func (c contact) failure() Result { return failed(c.Message, c.Hint) }

// These are in the messages of checks that another failure has kept from being made.
const (
	noContact  = "the controller cannot be asked"
	unresolved = "does not resolve"
)

func checkController(n *node) Result { return n.contact().judge() }

// judge leaves each fault that has a check of its own to that check.
func (c contact) judge() Result {
	switch c.Code {
	case "":
		return failed("no controller is set, and there is no slurm.conf", "pass --controller HOST[:PORT], or set SAGENT_CONTROLLER")
	case sackd.OK, portOpen:
		return ok(c.Message)
	case sackd.KeyRejected, sackd.ClockSkew, sackd.VersionMismatch, sackd.UIDMismatch:
		return ok("the controller can be reached")
	case sackd.NameNotFound, sackd.DNSFailed:
		return skipped("its name " + unresolved)
	}
	return c.failure()
}

// afterContact spares Slurm's commands their long wait for a controller that is known to fail.
func afterContact[T any](n *node, question func() (T, error)) (answer T, err error) {
	if !n.contact().answers() {
		return answer, errors.New(noContact)
	}
	return question()
}
