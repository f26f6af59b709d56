package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/internal/slurmrpc"
	"sagent/agent/status"
	"sagent/internal/hint"
	"sagent/internal/paths"
	"sagent/userctl"
)

type sackdFacts struct {
	contact contact
	child   *status.Child
	// silent means that its socket gives no credential, and otherKey that the key's file did not sign that.
	silent, otherKey bool
	// shadow is a config that commands prefer to the cache, and stale what the cache has wrong.
	shadow string
	stale  []string
	// commandErr is from scontrol.
	commandErr error
	// user is the controller's SlurmUser, as "slurm(401)", and userHere the same name's here.
	user, userHere string
}

func checkSackd(n *node) Result {
	switch {
	case n.munge:
		return skipped("MUNGE needs none")
	case n.awaitsJail():
		return skipped("the daemon waits for the jail")
	case isUnknownKey(n.confErr()):
		return skippedFor("it cannot read slurm.conf", n.confErr())
	}
	f := sackdFacts{contact: n.contact(), child: n.child("sackd")}
	if err := f.contact.Served.CheckIncludes(slurmauth.Cache); err != nil {
		return failed(err.Error(), hint.Of(err))
	}
	key, _ := n.key() // used only after direct contact
	version, _ := n.version()
	client := key.Client(version)
	ctx, cancel := context.WithTimeout(n.ctx, askLimit)
	defer cancel()
	token, err := slurmrpc.SackToken(ctx, slurmauth.Socket, client.Version)
	if f.silent = err != nil; f.silent {
		return f.judge()
	}
	f.otherKey = f.contact.direct && !client.Key.Signed(token) && !n.keyFile.JWKS // a set has several good keys
	f.stale = f.contact.Served.Stale()
	if f.child != nil && n.slurm.Conf == "" {
		if f.shadow = os.Getenv("SLURM_CONF"); f.shadow == "" && paths.Exists(slurmauth.LocalConf) {
			f.shadow = slurmauth.LocalConf
		}
	}
	settings, err := afterContact(n, n.settings)
	f.commandErr, f.user, f.userHere = err, settings.SlurmUser, settings.SlurmUser
	name, _, _ := strings.Cut(f.user, "(")
	if account, _ := userctl.Lookup(n.accountsRoot(), name); account != nil { // a directory may have it
		f.userHere = fmt.Sprintf("%s(%d)", name, account.UID)
	}
	return f.judge()
}

func (f sackdFacts) judge() Result {
	switch {
	case f.silent && f.child != nil && f.child.State != "running" && !f.contact.answers():
		return failed("it serves nothing until the controller accepts it", "fix the failure above; the daemon then starts it at once")
	case f.silent && f.child != nil:
		return failed("it is "+f.child.State+", but does not answer on "+slurmauth.Socket, "see its lines in the daemon's log; the daemon restarts one that stays silent")
	case f.silent:
		return failed("nothing answers on "+slurmauth.Socket+", so Slurm's commands get no credentials", "start `sagent daemon`, or on a worker slurmd")
	case f.contact.Code == status.UIDMismatch:
		return f.contact.failure()
	case f.shadow != "" && !strings.HasPrefix(f.shadow, slurmauth.RunDir+"/"):
		return failed("Slurm's commands read "+f.shadow+" in place of the controller's config", "remove "+slurmauth.LocalConf+", and unset SLURM_CONF")
	case !f.contact.answers():
		return ok("it answers on " + slurmauth.Socket)
	case f.otherKey:
		return failed("it signs with another key than the one in the key's file", "send it SIGHUP, or restart it")
	case f.stale != nil:
		return failed("its copy of "+strings.Join(f.stale, ", ")+" differs from the controller's",
			"run `scontrol reconfigure`, and let the controller reach this pod on SlurmdPort; the daemon also catches up within a minute")
	case f.commandErr != nil && !errors.Is(f.commandErr, exec.ErrNotFound):
		return failed("it answers, but "+f.commandErr.Error(), "check that this node reaches the SlurmctldHost of slurm.conf, and has the plugins that it names")
	case f.user != f.userHere:
		return failed("the Slurm user is "+f.user+" on the controller, but "+f.userHere+" here", "give it the controller's uid; the daemon does so with --slurm-uid")
	}
	return ok("it answers on " + slurmauth.Socket + ", and Slurm's commands work")
}
