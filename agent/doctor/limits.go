package doctor

import (
	"cmp"

	"sagent/agent/status"
)

func checkLimits(n *node) Result {
	if n.daemon == nil {
		return skipped("no sagent daemon runs here")
	}
	return judgeLimits(n.daemon.Limits)
}

// judgeLimits only warns, since people can work without limits.
func judgeLimits(l *status.Limits) Result {
	const fix = "run the container privileged on a node with cgroup v2; on a plain host, give the unit Delegate=yes"
	switch {
	case l == nil:
		return skipped("no user limit is set")
	case l.Error != nil:
		return warning(*l.Error, *cmp.Or(l.Hint, new(fix)))
	case l.Cgroup == nil:
		return skipped("no user limit is set")
	}
	return ok("each user has a cgroup below " + *l.Cgroup)
}
