package doctor

import (
	"os"
	"testing"

	"sagent/agent/internal/sackd"
)

func TestKey(t *testing.T) {
	good := met(sackd.OK)
	expect(t, []verdict{
		{keyFacts{path: "k", contact: good}.judge(), OK, "accepts k"},
		{keyFacts{err: os.ErrNotExist}.judge(), Failed, "does not exist"},
		{keyFacts{contact: met(sackd.KeyRejected), exposed: true}.judge(), Failed, "is key-rejected"},
		{keyFacts{contact: good, refused: true}.judge(), Failed, "chmod 600"},
		{keyFacts{contact: good, waiting: true}.judge(), Failed, "finish the rotation"},
		{keyFacts{contact: good, exposed: true}.judge(), Warning, "defaultMode"},
		{keyFacts{contact: met(sackd.TimedOut)}.judge(), Skipped, "cannot be asked"},
		{judgeMunge(true), OK, "munged answers"},
		{judgeMunge(false), Failed, "/run/munge"},
	})
}
