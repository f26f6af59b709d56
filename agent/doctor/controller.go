package doctor

import (
	"cmp"
	"errors"
	"os/exec"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
	"sagent/internal/paths"
)

// contact is how things stand with the controller. Its code is "" if no controller is known.
type contact struct {
	slurmauth.Examination
	// direct means that the doctor asked with the key. Otherwise it relies on the daemon or on scontrol.
	direct bool
}

// portOpen is a controller that takes connections, but that nothing here can ask.
const portOpen status.Code = "port-open"

func (n *node) makeContact() contact {
	controllers := n.controllers()
	if key, err := n.key(); err == nil && controllers != nil && !n.munge && !n.sackd.UsesTLS() && !n.rotating() {
		version, _ := n.version() // the versions check reports the error
		e := slurmauth.Examine(n.ctx, controllers, key, version)
		// A node with a slurm.conf of its own needs no config from the controller.
		if e.Code != status.NotConfigless || n.given != nil {
			return contact{e, true}
		}
	}
	return contact{Examination: slurmauth.Examination{Condition: n.askDaemonOrScontrol(controllers)}}
}

func (n *node) askDaemonOrScontrol(controllers []slurmauth.Address) status.Condition {
	if d := n.daemon; d != nil && !n.munge && d.Controller.Message != nil && d.Controller.State != status.Unwatched {
		return status.Condition{Code: d.Controller.State, Message: *d.Controller.Message, Hint: *cmp.Or(d.Controller.Hint, new(""))}
	}
	if controllers == nil {
		return status.Condition{}
	}
	p := slurmauth.Dial(n.ctx, controllers)
	if p.Code != status.OK {
		return p
	}
	// Where another check fails for the cause, scontrol would add nothing.
	if n.munge && !paths.Listens(n.mungeSocket()) || !n.munge && !paths.Exists(slurmauth.Socket) {
		return status.Condition{Code: portOpen, Message: p.Message}
	}
	_, err := n.settings()
	switch {
	case err == nil:
		return status.Condition{Code: status.OK, Message: "the controller answers scontrol"}
	case errors.Is(err, exec.ErrNotFound), isUnknownKey(err):
		return status.Condition{Code: portOpen, Message: p.Message}
	}
	return status.Condition{Code: status.NoAnswer, Message: p.Message + ", but " + err.Error(),
		Hint: "check that both sides have the same key, the same AuthType and the same time; the controller's log says which differs"}
}

// answers reports whether the controller takes this node's credentials.
func (c contact) answers() bool { return c.Code == status.OK || c.Code == status.UIDMismatch }

func (c contact) failure() Result { return failed(c.Message, c.Hint) }

// errNoContact marks a check that another failure has kept from being made.
var errNoContact = errors.New("the controller cannot be asked")

func checkController(n *node) Result { return n.contact().judge() }

// judge leaves each fault that has a check of its own to that check.
func (c contact) judge() Result {
	switch c.Code {
	case "":
		return failed("no controller is set, and there is no slurm.conf", "pass --controller HOST[:PORT], or set SAGENT_CONTROLLER")
	case status.OK, portOpen:
		return ok(c.Message)
	case status.KeyRejected, status.ClockSkew, status.VersionMismatch, status.UIDMismatch:
		return ok("the controller can be reached")
	case status.NameNotFound, status.DNSFailed:
		return skippedFor("its name does not resolve", errNoContact)
	}
	return c.failure()
}

// afterContact spares Slurm's commands their long wait for a controller that is known to fail.
func afterContact[T any](n *node, question func() (T, error)) (answer T, err error) {
	if !n.contact().answers() {
		return answer, errNoContact
	}
	return question()
}
