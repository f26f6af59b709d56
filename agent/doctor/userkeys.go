package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sagent/agent"
	"sagent/sshd"
	"sagent/userctl"
)

// homesLimit is how long the homes are read, so that many on a slow volume do not fail the check.
const homesLimit = 20 * time.Second

type userKeyFacts struct {
	rules   sshd.KeyRules
	ignored []userctl.IgnoredKeys
	err     error
}

func checkUserKeys(n *node) Result {
	switch {
	case n.child("sshd") == nil:
		return skipped("no sagent daemon lets people in here")
	case !n.root:
		return unchecked("reading other users' homes takes root", "`sagent user show NAME` checks your own")
	}
	root := "/"
	if !n.seesHomes() {
		root = agent.AccountsRoot()
	}
	ctx, cancel := context.WithTimeout(n.ctx, homesLimit)
	defer cancel()
	f := userKeyFacts{rules: agent.KeyRulesAt(root)}
	f.ignored, f.err = userctl.Manager{Root: root}.IgnoredKeys(ctx, f.rules, "")
	return f.judge()
}

func (f userKeyFacts) judge() Result {
	shutOut := slices.IndexFunc(f.ignored, func(k userctl.IgnoredKeys) bool { return !k.OtherFile && !f.rules.OtherSources })
	switch {
	case shutOut >= 0:
		return failed(f.ignored[shutOut].String()+andMore(len(f.ignored)), f.ignored[shutOut].Fix)
	case f.ignored != nil:
		return warning(f.ignored[0].String()+andMore(len(f.ignored))+"; it may have other keys for them", f.ignored[0].Fix)
	case errors.Is(f.err, context.DeadlineExceeded):
		return unchecked(fmt.Sprintf("the homes that could be read in %s are sound", homesLimit), "`sagent user show NAME` checks one user")
	case f.err != nil:
		return skipped(f.err.Error()) // the accounts check reports it
	}
	return ok("sshd reads the keys in each local user's home")
}
