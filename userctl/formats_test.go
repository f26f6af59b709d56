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

func TestTwoFilesThatSharedASourceEachGetTheirOwnUsers(t *testing.T) {
	one := ApplyOptions{Source: "one/login", FormerSource: "login", Prune: true}
	two := ApplyOptions{Source: "two/login", FormerSource: "login", Prune: true}
	ofOne := "- {name: alice, groups: [lab], ssh_keys: null}\n" + homeless("amy")

	t.Run("the one whose users were pruned comes first", func(t *testing.T) {
		m := releasedRoot(t, "shared-source-1")
		result := apply(t, m, one, ofOne)
		wantSteps(t, result, "adopt alice, unlock alice, adopt amy, unlock amy")
		contains(t, fmt.Sprint(result.Warnings), "the former source 'login' also has 'bea', 'ben'")
		wantSteps(t, apply(t, m, two, homeless("bea", "ben")), "adopt bea, adopt ben")
		if result := apply(t, m, one, ofOne); len(result.Changes)+len(result.Warnings) > 0 {
			t.Errorf("got %v", result)
		}
		wantSteps(t, apply(t, m, one, "- {name: alice}"), "remove-key alice, leave alice, lock amy")
	})
	t.Run("the one that ran last drops a user as it is renamed", func(t *testing.T) {
		m := releasedRoot(t, "shared-source-1")
		wantSteps(t, apply(t, m, two, homeless("bea")), "adopt bea, lock ben")
		wantSteps(t, apply(t, m, one, ofOne), "adopt alice, unlock alice, adopt amy, unlock amy")
		wantIn(t, m, "alice amy bea")
	})
	t.Run("a file that has none of them prunes none", func(t *testing.T) {
		m := releasedRoot(t, "shared-source-1")
		wantSteps(t, apply(t, m, one, "users: []"), "")
		wantSteps(t, apply(t, m, one, homeless("new")), "create new")
		// This is no longer the run that renames the source.
		wantSteps(t, apply(t, m, one, homeless("new", "bea")), "adopt bea")
		wantIn(t, m, "bea ben new")
	})
	t.Run("a bad entry does not make the next run prune", func(t *testing.T) {
		m := releasedRoot(t, "shared-source-1")
		for range 2 {
			_, err := m.ApplyRest(t.Context(), teamOf(t, ofOne+homeless("bea, shell: sh")), nil, one)
			check(t, err)
		}
		wantIn(t, m, "alice amy bea ben")
	})
}
