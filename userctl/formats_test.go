package userctl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// releasedRoot unpacks a root as a release left it. Never write those files
// anew: a new format gets new ones. alice gets the test's own ids.
func releasedRoot(t *testing.T, name string) Manager {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
	check(t, err)
	root, own := t.TempDir(), strings.NewReplacer("43210", strconv.Itoa(ownUID), "43211", strconv.Itoa(ownGID), "UID_MIN 4321", "UID_MIN 1")
	for _, file := range archive.Files {
		path := filepath.Join(root, file.Name)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(own.Replace(string(file.Data))), 0o644)))
	}
	check(t, os.Chown(root+"/home/alice", ownUID, ownGID))
	return Manager{Root: root}
}

func TestAReleasedLedgerStillOpens(t *testing.T) {
	m := releasedRoot(t, "ledger-1")
	// It knows what it granted, whom it pruned, and whose uid is not to be handed out.
	result := apply(t, m, ApplyOptions{Source: "team"}, "- {name: alice, groups: [], ssh_keys: []}\n"+homeless("left", "paused", "gone"))
	wantSteps(t, result, "remove-key alice, unlock left, create gone, leave alice")
	_, err := m.Unlock(t.Context(), "bob")
	check(t, err)
	contains(t, read(t, m.Root+"/etc", "passwd", "shadow"), "gone:x:4323:", "bob:$hash:1:::::90000:\n")
}

func TestReleasedJournalsStillOpen(t *testing.T) {
	for name, want := range map[string]string{"staging-1": "old false false", "committed-1": "next true true", "chores-1": "next false false"} {
		m := releasedRoot(t, name)
		_, err := m.Recover(t.Context())
		check(t, err)
		all := tree(t, m.Root)
		got := fmt.Sprint(comments(t, m.Root), " ", strings.Contains(read(t, m.Root, "etc/passwd"), "fresh:x:44000:"), strings.Contains(all, "home/fresh"))
		if got != want || strings.Contains(all, ".sagent-") {
			t.Errorf("%s: got %q, want %q, in\n%s", name, got, want, all)
		}
	}
}
