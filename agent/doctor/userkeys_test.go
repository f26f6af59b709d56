package doctor

import (
	"context"
	"testing"

	"sagent/sshd"
	"sagent/userctl"
)

func TestUserKeys(t *testing.T) {
	alice := userctl.IgnoredKeys{User: "alice", Cause: "it is open", Fix: "close it"}
	bob := userctl.IgnoredKeys{User: "bob", Cause: "it looks elsewhere", Fix: "add it", OtherFile: true}
	of := func(others bool, err error, ignored ...userctl.IgnoredKeys) Result {
		return userKeyFacts{sshd.KeyRules{OtherSources: others}, ignored, err}.judge()
	}
	expect(t, []expectation{
		{of(false, nil), OK, "reads the keys"},
		{of(false, nil, bob, alice), Failed, "'alice', since it is open (and 1 more)\nclose it"},
		{of(false, nil, bob), Warning, "other keys"},
		{of(true, nil, alice), Warning, "other keys"},
		{of(false, context.DeadlineExceeded, alice), Failed, "'alice'"},
		{of(false, context.DeadlineExceeded), Skipped, "user show"},
	})
}
