package jailmount

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

// accountFile has a line that suits both passwd and shadow for each name.
func accountFile(names ...string) string {
	return strings.Join(names, ":x:1:1::/:/bin/sh\n") + ":x:1:1::/:/bin/sh\n"
}

func TestWhenPasswdIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct{ passwd, shadow, want string }{
		"a purge":             {accountFile("root", "a"), accountFile("root", "a"), ""},
		"one line deleted":    {accountFile("root", "a"), accountFile("root", "sshd", "a"), ""},
		"a stale shadow line": {accountFile("root"), accountFile("root", "gone"), ""},
		"no shadow":           {accountFile("root"), "", ""},
		"no final newline":    {strings.TrimSpace(accountFile("root")), "", ""},
		"just emptied":        {"", accountFile("root"), "has no root"},
		"cut inside a line":   {accountFile("root") + "a:x:", "", "ends inside a line"},
		"cut between lines":   {accountFile("root"), accountFile("root", "sshd", "a"), `lacks "a" too, whom /etc/shadow has`},
	} {
		if got := halfWritten(c.passwd, c.shadow, "sshd"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNoAccountIsLostToAStalledWriter(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		names := rapid.Permutation([]string{"root", "sshd", "alice", "bob", "carol"}).Draw(t, "names")
		whole := accountFile(names...)
		written := whole[:rapid.IntRange(0, len(whole)).Draw(t, "bytes")]
		// The daemon adds sshd only to a file that lacks it.
		if have := accountNames(written); !slices.Contains(have, "sshd") && halfWritten(written, whole, "sshd") == "" && len(have) != len(names)-1 {
			t.Fatalf("%q would be replaced", written)
		}
	})
}

func FuzzHalfWritten(f *testing.F) {
	f.Add(accountFile("root")+"# a\n+::\n", accountFile("root", "sshd", "a"))
	f.Fuzz(func(t *testing.T, passwd, shadow string) {
		if halfWritten(passwd, shadow, "sshd") == "" && !strings.Contains(passwd, "root:") {
			t.Error("a file without root would be replaced")
		}
	})
}
