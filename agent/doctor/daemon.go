package doctor

import (
	"errors"
	"os"
	"strings"

	"sagent/agent/status"
)

type daemonFacts struct {
	status *status.Status
	err    error
}

func checkDaemon(n *node) Result { return daemonFacts{n.daemon, n.daemonErr}.judge() }

// A daemon's own faults are warnings, since the other checks fail for their causes.
func (f daemonFacts) judge() Result {
	switch {
	case errors.Is(f.err, os.ErrDeadlineExceeded):
		return failed("the daemon takes connections, but does not answer", "see its log, and restart the pod if that lasts")
	case f.status == nil:
		return skipped("no sagent daemon runs here")
	case f.status.State == "ready":
		return ok("sagent " + f.status.Version + " is ready")
	}
	return warning(strings.TrimSuffix("it is "+f.status.State+": "+strings.Join(f.status.Reasons, "; "), ": "), "see the other checks, `sagent status` and the daemon's log")
}
