package userctl

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sagent/internal/hint"
)

var prune = ApplyOptions{Prune: true}

// whoIsIn names the managed users who are not locked.
func whoIsIn(t *testing.T, m Manager) string {
	t.Helper()
	users, err := m.List(false)
	check(t, err)
	var names []string
	for _, u := range users {
		if u.Source != nil && !*u.Locked {
			names = append(names, u.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func wantIn(t *testing.T, m Manager, want string) {
	t.Helper()
	if got := whoIsIn(t, m); got != want {
		t.Errorf("%q can log in, want %q", got, want)
	}
}

func wantKeys(t *testing.T, m Manager, want string) {
	t.Helper()
	all := slices.DeleteFunc(strings.Split(comments(t, m.Root), ", "), func(comment string) bool { return comment == "alice@soperator-internal" })
	if got := strings.Join(all, " "); got != want {
		t.Errorf("alice has the keys %q, want %q", got, want)
	}
}

func wantRefusal(t *testing.T, m Manager, options ApplyOptions, text string, wants ...string) {
	t.Helper()
	before := tree(t, m.Root)
	_, err := m.Apply(t.Context(), teamOf(t, text), options)
	if _, ok := errors.AsType[*TeamError](err); !ok || tree(t, m.Root) != before {
		t.Fatalf("%q: got %v, or a change", text, err)
	}
	contains(t, hint.Text(err), wants...)
}

func TestAnEmptyListPrunesEverybody(t *testing.T) {
	for _, text := range []string{"users: []", "users: []\n", "[]", `{"users": []}`, "group_ids: {lab: 3000}\nusers: [\n]\n"} {
		m := Manager{Root: teamRoot(t, nil)}
		apply(t, m, ApplyOptions{Source: "other"}, homeless("theirs"))
		apply(t, m, prune, homeless("a", "b"))
		contains(t, fmt.Sprint(apply(t, m, ApplyOptions{}, text).Warnings), "does not list (2)")
		wantSteps(t, apply(t, m, prune, text), "lock a, lock b")
	}
}

func TestDeletingTheLastUserPrunesOnlyOne(t *testing.T) {
	for _, text := range []string{"users:\n", "users:", "users:\n  # - name: a\n", "name,uid\n", "name,uid", "name,uid\r\n,\r\n"} {
		m := Manager{Root: teamRoot(t, nil)}
		apply(t, m, prune, homeless("a", "b"))
		wantRefusal(t, m, prune, text, "2 users would be locked", "`users: []`")
		contains(t, fmt.Sprint(apply(t, m, ApplyOptions{}, text).Warnings), "the file lists no users")
		apply(t, m, prune, homeless("a"))
		wantSteps(t, apply(t, m, prune, text), "lock a")
	}
}

func TestADeletedLineRevokesAndANullDoesNot(t *testing.T) {
	for _, c := range [][2]string{
		{"- name: alice\n  groups: null\n  ssh_keys: ~\n", "- name: alice\n"},
		{`[{"name": "alice", "groups": null, "ssh_keys": null}]`, `[{"name": "alice"}]`},
		{"name,groups,ssh_keys\nalice,null,NULL\n", "name,groups,ssh_keys\nalice\n"},
		{"name,groups,ssh_keys\nalice,null,null", "name,groups,ssh_keys\nalice,,"},
	} {
		m := Manager{Root: teamRoot(t, nil)}
		apply(t, m, prune, strings.Replace(alice(newKey(t, "granted")), "}", ", groups: [sudo]}", 1))
		appendTo(t, m.Root+aliceKeys, newKey(t, "own").String()+"\n")
		wantSteps(t, apply(t, m, prune, c[0]), "")
		wantSteps(t, apply(t, m, prune, c[1]), "remove-key alice, leave alice")
		wantKeys(t, m, "own")
	}
}

// nextPod has the homes of m, and account files of its own.
func nextPod(t *testing.T, m Manager) Manager {
	t.Helper()
	next := Manager{Root: teamRoot(t, nil)}
	if err := os.Rename(m.Root+"/home", next.Root+"/home"); !errors.Is(err, os.ErrNotExist) {
		check(t, err)
	}
	return next
}

func TestKeysThatOnlyTheHomeKnowsOf(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	apply(t, m, prune, alice(newKey(t, "granted")))
	m = nextPod(t, m)
	wantRefusal(t, m, prune, fmt.Sprintf("name,uid,gid\nalice,%d,%d\n", ownUID, ownGID), "no column ssh_keys")
	apply(t, m, prune, strings.Replace(alice(), "[]", "null", 1))
	wantKeys(t, m, "granted")
	wantRefusal(t, m, prune, "name,uid\nalice,\n", "no column ssh_keys")
	wantSteps(t, apply(t, m, prune, "- name: alice\n"), "remove-key alice")
}

func TestASheetThatHasLostAColumnIsRefusedByName(t *testing.T) {
	m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "granted")
	apply(t, m, prune, alice()+homeless("b"))
	wantSteps(t, apply(t, m, prune, "name,uid\nalice,\nb,\n"), "")
	apply(t, m, prune, "name,groups,ssh_keys,active\nalice,sudo,"+key.String()+",yes\nb,,,no\n")
	wantRefusal(t, m, prune, "name,groups,active\nalice,sudo,yes\nb,,no\n", "team:1: the sheet has no column ssh_keys")
	wantRefusal(t, m, prune, "name,ssh_keys,active\nalice,null,yes\nb,,no\n", "no column groups")
	wantRefusal(t, m, prune, "name,groups,ssh_keys\nalice,sudo,null\nb,,\n", "no column active")
}

func TestAnInactiveUserIsOut(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	sheet := func(a, b string) string {
		return "name,home,groups,Active\na,/nonexistent," + a + "\nb,/nonexistent," + b + "\n"
	}
	wantSteps(t, apply(t, m, ApplyOptions{}, sheet("sudo,yes", "sudo,no")), "create a, join a")
	wantSteps(t, apply(t, m, ApplyOptions{}, sheet("lab,No", ",yes")), "lock a, leave a, create b")
	contains(t, read(t, m.Root, "etc/sagent-users"), ":default:inactive:")
	wantSteps(t, apply(t, m, prune, sheet(",null", ",null")), "")
	wantRefusal(t, m, prune, sheet(",", ",yes"), "active is blank")
	wantRefusal(t, m, ApplyOptions{Source: "other", Adopt: true}, homeless("a"), "managed by the source 'default'")
	wantSteps(t, apply(t, m, ApplyOptions{}, sheet(",yes", ",no")), "unlock a, lock b")

	// An admin's lock, before or after the file's, is not the file's to lift.
	for _, name := range []string{"a", "b"} {
		_, err := m.Lock(t.Context(), name)
		check(t, err)
	}
	apply(t, m, prune, sheet(",no", ",no"))
	wantSteps(t, apply(t, m, prune, sheet(",yes", ",yes")), "")
}

// A cut between two lines may leave a file that is whole in itself.
func TestAFileThatIsCutOffInsideALineChangesNothing(t *testing.T) {
	first, second := newKey(t, "alice@laptop").String(), newKey(t, "alice@desk").String()
	for name, text := range map[string]string{
		"team.yaml": "users:\n  - name: first\n  - name: alice\n    groups: [research]\n    ssh_keys:\n      - " + first + "\n      - " + second + "\n  - name: last\n",
		"team.csv":  "name,groups,ssh_keys\nfirst,,\nalice,research,\"" + first + "\n" + second + "\"\nlast,,\n",
		"one.csv":   "name,ssh_keys,groups\nfirst,,\nalice," + first + ",research\nlast,,\n",
		"team.json": `{"users": [{"name": "first"}, {"name": "alice", "ssh_keys": ["` + first + `"]}, {"name": "last"}]}`,
	} {
		m := Manager{Root: teamRoot(t, nil)}
		apply(t, m, prune, alice()+homeless("first", "last"))
		whole, err := ParseTeam(name, []byte(text))
		check(t, err)
		_, err = m.Apply(t.Context(), whole, prune)
		check(t, err)
		m.DryRun = true
		for end := 1; end < strings.LastIndex(text, "last"); end++ {
			if text[end] == '\n' || strings.HasSuffix(strings.TrimRight(text[:end], " "), "\n") {
				continue
			}
			cut, err := ParseTeam(name, []byte(text[:end]))
			check(t, err)
			byHand, _ := m.Apply(t.Context(), cut, prune)
			byDaemon, _ := m.ApplyRest(t.Context(), cut, whole, prune)
			if len(byHand.Changes)+len(byDaemon.Changes) > 0 || (byDaemon.Next != nil && len(byDaemon.Next.file.Members) < 3) {
				t.Errorf("%s, cut to %q: got %v and %+v", name, text[:end], byHand.Changes, byDaemon)
			}
		}
	}
}

func TestAWholeFileNeedsNoFinalNewline(t *testing.T) {
	m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "granted")
	apply(t, m, prune, homeless("a", "b")+alice(key))
	wantSteps(t, apply(t, m, prune, "name,ssh_keys\na,\nalice,"+key.String()), "lock b")
	wantRefusal(t, m, prune, "- name: a\n- name: alice", "team:2: the file seems to be cut off", "end it with a newline")
	wantSteps(t, apply(t, m, prune, "- name: a\n- {name: alice}"), "remove-key alice")
}

func TestApplyingAnExportRevokesNothing(t *testing.T) {
	for _, format := range []string{"yaml", "json", "csv"} {
		m := Manager{Root: teamRoot(t, nil)}
		apply(t, m, prune, strings.Replace(alice(newKey(t, "granted"), newKey(t, "alice@soperator-internal")), "}", ", groups: [users]}", 1))
		var seen, unseen strings.Builder
		_, err := m.Export(&seen, format, DefaultSource)
		check(t, errors.Join(err, os.Rename(m.Root+"/home", m.Root+"/unmounted")))
		warnings, err := m.Export(&unseen, format, DefaultSource)
		check(t, errors.Join(err, os.Rename(m.Root+"/unmounted", m.Root+"/home")))
		contains(t, fmt.Sprint(warnings), "the keys of 'alice' are written as null")
		wantSteps(t, apply(t, m, prune, seen.String()), "")
		wantSteps(t, apply(t, m, prune, unseen.String()), "")
	}
}
