package sshd

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestTheEffectiveConfigIsReadInEitherCase(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := KeyRules{
			Files:       rapid.SliceOfN(rapid.StringMatching(`[A-Za-z./%]{1,9}`), 1, 3).Draw(t, "files"),
			StrictModes: rapid.Bool().Draw(t, "strict"), OtherSources: rapid.Bool().Draw(t, "command"),
		}
		var text string
		for _, line := range [][2]string{
			{"Port", "22"}, {"AuthorizedKeysFile", strings.Join(want.Files, " ")}, {"StrictModes", map[bool]string{true: "yes", false: "no"}[want.StrictModes]},
			{"AuthorizedKeysCommand", map[bool]string{true: "/bin/keys %u", false: "none"}[want.OtherSources]}, {"TrustedUserCAKeys", "none"},
			{"AuthorizedKeysCommandUser", "root"}, {"ListenAddress", "0.0.0.0:22"}, {"ChrootDirectory", "/.."},
		} {
			if rapid.Bool().Draw(t, "lower") {
				line[0] = strings.ToLower(line[0])
			}
			text += line[0] + " " + line[1] + "\n"
		}
		if got := parseKeyRules(text); !reflect.DeepEqual(got, want) || len(Listeners(text)) != 1 || !IsJailed(text) {
			t.Fatalf("%q gave %+v", text, got)
		}
	})
}

func TestKeyFilesAreUnknownWhereTheyDependOnTheUser(t *testing.T) {
	const line = "AuthorizedKeysFile /keys/%u\n"
	for config, known := range map[string]bool{
		line: true, "Match User root\n" + line: true, "Match Group staff\nBanner none\n": true,
		"Match Group staff\n" + line: false, "Match User root,bob\n" + line: false, "Match all\n" + line: false,
	} {
		file := filepath.Join(t.TempDir(), "sshd_config")
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := NewSource(file, t.TempDir(), nil).readTexts()
		if err != nil || (c.KeyRules(line).Files != nil) != known {
			t.Errorf("%q: %v; want known = %t", config, err, known)
		}
	}
}

func TestFilesOfAUser(t *testing.T) {
	got := KeyRules{Files: []string{".ssh/a", "%h/b", "/k/%u.%U%%u", "none"}}.FilesOf("alice", 7, "/home/alice/")
	if !slices.Equal(got, []string{"/home/alice/.ssh/a", "/home/alice/b", "/k/alice.7%u"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzKeyRules(f *testing.F) {
	f.Add("AuthorizedKeysFile .ssh/authorized_keys /k/%u\nstrictmodes yes\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range parseKeyRules(text).FilesOf("alice", 7, "/home/alice") {
			if !filepath.IsAbs(file) {
				t.Errorf("%q gave %q", text, file)
			}
		}
	})
}
