package doctor

import (
	"os"
	"testing"

	"sagent/agent/status"
)

func TestJail(t *testing.T) {
	with := func(change func(*jailFacts)) Result {
		f := jailFacts{dir: "/j", filled: true, mode: 0o755, free: 0.5}
		change(&f)
		return f.judge()
	}
	mounts := func(state string, all ...status.Mount) Result {
		return with(func(f *jailFacts) { f.status = &status.Jail{State: state, Mounts: all} })
	}
	proc, hosts := status.Mount{Path: "/proc", Mounted: true}, status.Mount{Path: "/etc/hosts", Error: new("a directory")}
	expect(t, []expectation{
		{mounts("ready", proc), OK, "its 1 mounts"},
		{mounts("ready", proc, hosts, hosts), Failed, "/etc/hosts is not mounted (and 1 more): a directory"},
		{mounts("preparing"), Failed, "--jail-hook"},
		{with(func(f *jailFacts) { f.unmounted = []string{"/proc"} }), OK, "seen from here"},
		{with(func(f *jailFacts) { f.mounted, f.unmounted = []string{"/proc"}, []string{"/dev"} }), Failed, "jail's /dev"},
		{with(func(f *jailFacts) { f.err = os.ErrNotExist }), Failed, "cannot read /j"},
		{with(func(f *jailFacts) { f.filled = false }), Failed, "jail populate"},
		{with(func(f *jailFacts) { f.mode = 0o775 }), Failed, "mode 0775"},
		{with(func(f *jailFacts) { f.owner = 65534 }), Failed, "uid 65534"},
		{with(func(f *jailFacts) { f.readOnly = true }), Warning, "read-only"},
		{with(func(f *jailFacts) { f.free = 0.002 }), Warning, "0.2%"},
	})
}
