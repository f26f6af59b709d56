package doctor

import (
	"os"
	"testing"

	"sagent/agent/status"
)

func TestDaemon(t *testing.T) {
	expect(t, []expectation{
		{daemonFacts{err: os.ErrNotExist}.judge(), Skipped, "no sagent daemon"},
		{daemonFacts{err: os.ErrDeadlineExceeded}.judge(), Failed, "does not answer"},
		{daemonFacts{status: &status.Status{State: "ready"}}.judge(), OK, "is ready"},
		{daemonFacts{status: &status.Status{State: "degraded", Reasons: []string{"a", "b"}}}.judge(), Warning, "degraded: a; b"},
	})
}
