package doctor

import (
	"os"
	"testing"

	"sagent/userctl"
)

func TestAccounts(t *testing.T) {
	flaw := userctl.Flaw{File: "/etc/group", Line: 3, Message: "odd", Fix: "run grpck"}
	expect(t, []expectation{
		{accountFacts{root: "/j"}.judge(), OK, "/j/etc are sound"},
		{accountFacts{root: "/j", flaws: []userctl.Flaw{flaw, flaw}}.judge(), Failed, "/j/etc/group line 3: odd (and 1 more)\nrun grpck"},
		{accountFacts{err: os.ErrNotExist}.judge(), Failed, "does not exist"},
	})
}
