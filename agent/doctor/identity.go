package doctor

import (
	"errors"
	"fmt"
	"strings"

	"sagent/internal/slurm"
)

// identityFacts say whether Slurm's other nodes can tell who this one's users are.
type identityFacts struct {
	settings slurm.Settings
	munge    bool
	// own means that users have accounts that only the login pods know.
	own bool
	job testJob
}

func checkIdentity(n *node) Result {
	if n.daemon == nil && n.user == nil {
		return skipped("no sagent daemon lets people in here")
	}
	settings, err := afterContact(n, n.settings)
	if err != nil {
		return skippedFor(err.Error(), err)
	}
	// The other nodes can ask a directory too.
	allInDirectory := n.ownAccounts && n.child("sssd") != nil && len(n.people()) == 0
	return identityFacts{settings, n.munge, n.ownAccounts && !allInDirectory, n.job()}.judge()
}

const (
	clientIDsFix = "in the controller's slurm.conf, add use_client_ids to AuthInfo, and run `scontrol reconfigure`"
	sameUsersFix = "give the controller and the workers the same users with the same uids"
	nssParameter = "in the controller's slurm.conf, add enable_nss_slurm to LaunchParameters; "
	nssLibrary   = "on the workers, install Slurm's libnss_slurm and put slurm first for passwd and group in /etc/nsswitch.conf"
)

func (f identityFacts) judge() Result {
	// Slurm finds this one only in lower case.
	clientIDs := !f.munge && strings.Contains(f.settings.AuthInfo, "use_client_ids")
	nssFix := nssLibrary
	if !mentions(f.settings.LaunchParameters, "enable_nss_slurm") {
		nssFix = nssParameter + nssLibrary
	}
	switch {
	case errors.Is(f.job.err, slurm.ErrUnknownUser):
		return f.job.unknownUser(f.munge)
	case f.job.ranAsPerson():
		return f.job.judgeName(nssFix)
	case !clientIDs && (f.munge || !f.own):
		return f.job.notTried("only a user's job shows whether the controller knows the users")
	case !clientIDs:
		return failed("the accounts are this pod's own, and the controller lacks use_client_ids, so srun fails and batch jobs are held",
			clientIDsFix+"; if it has these users itself, --run-job proves that")
	case f.own && nssFix != nssLibrary:
		return warning("the controller lacks enable_nss_slurm, so inside a job a user has a uid but no name", nssFix)
	}
	return ok("the controller takes each user's identity from this node")
}

func (t testJob) unknownUser(munge bool) Result {
	message := "the controller does not know the job's user"
	if t.user != nil {
		message = fmt.Sprintf("the controller does not know %s (uid %d)", t.user.Name, t.user.UID)
	}
	message += ", so srun fails and batch jobs are held"
	if munge {
		return failed(message, sameUsersFix)
	}
	return failed(message, clientIDsFix+"; or "+sameUsersFix)
}

func (t testJob) judgeName(nssFix string) Result {
	switch t.User {
	case t.user.Name:
		return ok(fmt.Sprintf("a job ran as %s, and %s knows that name", t.user.Name, t.Node))
	case "":
		return warning(fmt.Sprintf("a job ran as %s, but %s has no name for uid %d, so whoami, ssh and some libraries fail in jobs", t.user.Name, t.Node, t.user.UID), nssFix)
	}
	return failed(fmt.Sprintf("uid %d is %s here but %s on %s, so each has the other's files and rights", t.user.UID, t.user.Name, t.User, t.Node),
		"give "+t.user.Name+" a uid that no node uses, and name a range of such ids with --id-range, the chart's idRange")
}
