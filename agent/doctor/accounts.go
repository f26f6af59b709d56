package doctor

import (
	"fmt"
	"path/filepath"

	"sagent/agent/internal/jailfs"
	"sagent/userctl"
)

// accountsRoot is where the accounts of those who log in are.
func (n *node) accountsRoot() string {
	if filled, _ := jailfs.Filled(n.jail); n.jail != "" && filled { // the jail check reports the error
		return n.jail
	}
	return "/"
}

type accountFacts struct {
	root  string
	flaws []userctl.Flaw
	err   error
}

func checkAccounts(n *node) Result {
	f := accountFacts{root: n.accountsRoot()}
	f.flaws, f.err = userctl.Inspect(f.root)
	return f.judge()
}

func (f accountFacts) judge() Result {
	if f.err != nil {
		return failure(f.err, "put the file back; its last copy has the same name with a dash at the end")
	}
	if len(f.flaws) == 0 {
		return ok("the account files in " + filepath.Join(f.root, "etc") + " are sound")
	}
	first := f.flaws[0]
	place := filepath.Join(f.root, first.File)
	if first.Line > 0 {
		place += fmt.Sprintf(" line %d", first.Line)
	}
	return failed(place+": "+first.Message+andMore(len(f.flaws)), first.Fix)
}
