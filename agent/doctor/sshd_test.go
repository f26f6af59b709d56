package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sagent/sshd"
)

func TestSSHD(t *testing.T) {
	exited := errors.New("exit status 1")
	said := func(running bool, exit error, lines ...string) sshdFacts {
		f := sshdFacts{origin: "/c", running: running}
		f.classify(lines, exit)
		return f
	}
	const none, absent, damaged = "sshd: no hostkeys available -- exiting.", "Unable to load host key: /k", `Unable to load host key "/k": invalid format`
	badLine, badKey := said(true, exited, "/c: line 2: Bad configuration option: x"), said(false, exited, damaged, none)
	unreadable := sshdFacts{readErr: fmt.Errorf("%w: /k is not a regular file", sshd.ErrHostKey)}
	expect(t, []expectation{
		{said(true, nil, "/c line 1: Deprecated option x").judgeConfig(), OK, "accepts /c"},
		{badLine.judgeConfig(), Failed, "line 2"},
		{badLine.judgeKeys(), Skipped, "as far as"},
		{badKey.judgeConfig(), OK, "accepts"},
		{badKey.judgeKeys(), Failed, "invalid format"},
		{unreadable.judgeConfig(), Skipped, "host keys"},
		{unreadable.judgeKeys(), Failed, "not a regular file"},
		{sshdFacts{probeErr: errors.New("does not listen")}.judgeConfig(), Failed, "does not listen"},
		{said(true, exited, none).judgeKeys(), Failed, "no host key"},
		{said(true, nil, absent).judgeKeys(), Failed, "/k"},
		{said(false, exited, absent, none).judgeKeys(), Skipped, "makes one"},
		{sshdFacts{keys: []string{"/k"}, ephemeral: "/k"}.judgeKeys(), Warning, "--host-key-dir"},
		{sshdFacts{keys: []string{"/k"}}.judgeKeys(), OK, "loads /k"},
	})
}

func TestHostKeysIn(t *testing.T) {
	if got := hostKeysIn("hostkeyagent none\nhostkey /a b\nHostKey /c\n"); !slices.Equal(got, []string{"/a b", "/c"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzSSHDComplaints(f *testing.F) {
	f.Add("hostkey /k\n", `Unable to load host key "/k": invalid format; /c line 1: Bad`)
	f.Fuzz(func(t *testing.T, effective, complaints string) {
		facts := sshdFacts{running: true, keys: hostKeysIn(effective)}
		facts.classify(strings.Split(complaints, "; "), errors.New("exit status 1"))
		lower := strings.ToLower(complaints)
		excused := strings.Contains(lower, "no hostkeys") || strings.Contains(lower, "privilege separation")
		if facts.judgeConfig().State != Failed && !excused || facts.judgeKeys().State == OK && facts.keys == nil {
			t.Fatalf("%q and %q pass", effective, complaints)
		}
	})
}
