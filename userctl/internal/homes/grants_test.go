package homes

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/sshd/keys"
)

const someKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB a"

func someFingerprint() string {
	key, _ := keys.Stored(someKey)
	return key.Fingerprint()
}

func parseKeyring(text, prefix string) Keyring {
	r := newRingReader(prefix)
	for line := range strings.Lines(text) {
		r.read(line, false)
	}
	return r.finish()
}

// checkRecording holds for any file: a record changes no key and no other source's record, and comes back as it was written.
func checkRecording(t interface{ Errorf(string, ...any) }, text string) {
	text = someKey + "\n" + text
	task := Task{User: "a", UID: 7, Grant: &Grant{Source: "s", Claim: []string{someFingerprint()}}}
	edited, prefix := editKeys(text, task), grantPrefix("a", 7)
	before, after := parseKeyring(text, prefix), parseKeyring(edited, prefix)
	if !slices.Equal(before.order, after.order) || !slices.Contains(after.Grants["s"], someFingerprint()) || editKeys(edited, task) != edited {
		t.Errorf("%q became %q", text, edited)
	}
	delete(before.Grants, "s")
	if delete(after.Grants, "s"); !maps.EqualFunc(before.Grants, after.Grants, slices.Equal) {
		t.Errorf("%q became %q", before.Grants, after.Grants)
	}
}

func TestRecordingChangesNothingElse(t *testing.T) {
	pieces := []string{"\n" + grantPrefix("a", 7), "\n", "\r", ":", ",", " ", "s:", "t:", someKey, strings.TrimPrefix(someFingerprint(), keys.FingerprintPrefix)}
	proptest.Check(t, func(t *rapid.T) {
		checkRecording(t, strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), ""))
	})
}

func FuzzGrants(f *testing.F) {
	f.Add("# sagent-keys 1 a:7:t:" + strings.TrimPrefix(someFingerprint(), keys.FingerprintPrefix) + ",x\r\n# sagent-keys 1 a:7:s:\n# sagent-keys 2 a:7")
	f.Fuzz(func(t *testing.T, text string) { checkRecording(t, text) })
}
