package doctor

import (
	"os"
	"testing"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
)

func TestKey(t *testing.T) {
	good := met(status.OK)
	expect(t, []expectation{
		{keyFacts{path: "k", contact: good}.judge(), OK, "accepts k"},
		{keyFacts{err: os.ErrNotExist}.judge(), Failed, "does not exist"},
		{keyFacts{contact: met(status.KeyRejected), exposed: true}.judge(), Failed, "is key-rejected"},
		{keyFacts{contact: good, refused: true}.judge(), Failed, "chmod 600"},
		{keyFacts{contact: good, waiting: true}.judge(), Failed, "finish the rotation"},
		{keyFacts{contact: good, exposed: true}.judge(), Warning, "defaultMode"},
		{keyFacts{contact: met(status.TimedOut)}.judge(), Skipped, "cannot be asked"},
		{keyFacts{path: "k", contact: good, candidate: true}.judge(), Skipped, "cannot be asked with k"},
		{keyFacts{path: "k", contact: contact{good.Examination, true}, candidate: true}.judge(), OK, "accepts k"},
		{keyFacts{contact: good, candidate: true, err: os.ErrPermission}.judge(), Skipped, "as root"},
		{judgeMunge(slurmauth.MungeSocket, true), OK, "munged answers"},
		{judgeMunge(slurmauth.MungeSocket, false), Failed, "/run/munge"},
	})
}
