package userctl

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sagent/sshd/keys"
	"sagent/userctl/internal/team"
)

// teamRoot has valid files, and takes the test's own uid for a person's.
func teamRoot(t *testing.T, more map[string]string) string {
	t.Helper()
	files := map[string]string{
		"etc/passwd":     "root:x:0:0::/root:/bin/sh\nbob:x:31000:31000::/home/bob:/bin/sh\n",
		"etc/shadow":     "root:*:1::::::\nbob:$hash:1:::::90000:\n",
		"etc/group":      fmt.Sprintf("sudo:x:27:bob\nbob:x:31000:\nown:*:%d:\nusers:*:31999:\n", ownGID),
		"etc/gshadow":    "sudo:*:bob:bob\nbob:!::\n",
		"etc/login.defs": fmt.Sprintf("UID_MIN %d\nUID_MAX %d\nGID_MIN 32000\n", min(ownUID, 5000), max(ownUID+10, 59999)),
	}
	maps.Copy(files, more)
	return newRoot(t, files)
}

func newKey(t *testing.T, comment string) keys.Public {
	t.Helper()
	pair, err := keys.Generate(keys.Ed25519, comment)
	check(t, err)
	return pair.Public
}

// alice is the one member with a home, since only root can give files to others.
func alice(granted ...keys.Public) string {
	var lines []string
	for _, key := range granted {
		lines = append(lines, "'"+key.String()+"'")
	}
	return fmt.Sprintf("- {name: alice, uid: %d, gid: %d, ssh_keys: [%s]}\n", ownUID, ownGID, strings.Join(lines, ", "))
}

func teamOf(t *testing.T, text string) *Team {
	t.Helper()
	file, err := team.Parse("team", []byte(text))
	check(t, err)
	if ownUID == ownGID { // alice's gid would pass for that of a group of her own
		file.GroupIDs["own"] = ownGID
	}
	return &Team{"team", file}
}

func steps(r Result) string {
	var all []string
	for _, c := range r.Changes {
		all = append(all, c.Action+" "+c.Name)
	}
	return strings.Join(all, ", ")
}

// apply also checks that a dry run foretells the change, and that a second run has none.
func apply(t *testing.T, m Manager, options ApplyOptions, text string) Result {
	t.Helper()
	file, before, dry := teamOf(t, text), tree(t, m.Root), m
	dry.DryRun = true
	foretold, err := dry.Apply(t.Context(), file, options)
	if check(t, err); tree(t, m.Root) != before {
		t.Fatal("the dry run wrote something")
	}
	result, err := m.Apply(t.Context(), file, options)
	if check(t, err); fmt.Sprint(result) != fmt.Sprint(foretold) {
		t.Fatalf("the dry run said\n%v\nbut it did\n%v", foretold, result)
	}
	m.fault = func(op, path string) error { return fmt.Errorf("the second run wants to %s %s", op, path) }
	again, err := m.Apply(t.Context(), file, options)
	if check(t, err); len(again.Changes) > 0 {
		t.Fatalf("the second run did %v", again)
	}
	return result
}

func wantSteps(t *testing.T, r Result, want string) {
	t.Helper()
	if got := steps(r); got != want {
		t.Errorf("got the steps %q, want %q", got, want)
	}
}

func comments(t *testing.T, root string) string {
	t.Helper()
	user, err := Manager{Root: root}.Show("alice")
	check(t, err)
	var all []string
	for _, key := range user.Keys {
		all = append(all, strings.TrimSpace(key.Options+" "+key.Comment))
	}
	return strings.Join(all, ", ")
}

func TestOnlyWhatWasGrantedIsTakenBack(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	first, second, listedLater, own := newKey(t, "first"), newKey(t, "second"), newKey(t, "later"), newKey(t, "own")
	apply(t, m, ApplyOptions{}, alice(first, second))
	appendTo(t, m.Root+"/home/alice/.ssh/authorized_keys", "# note\n"+listedLater.String()+"\n"+own.String())
	narrowed, err := keys.Parse([]byte("no-pty " + second.String()))
	check(t, err)
	apply(t, m, ApplyOptions{}, alice(narrowed[0], listedLater))
	if got := comments(t, m.Root); got != "alice@soperator-internal, later, own, no-pty second" {
		t.Errorf("got %s", got)
	}
	wantSteps(t, apply(t, m, ApplyOptions{}, "- {name: alice, groups: [lab], ssh_keys: null}"), "create-group lab, join alice")
	check(t, os.WriteFile(m.Root+"/etc/group", []byte(strings.Replace(read(t, m.Root, "etc/group"), "27:bob", "27:bob,alice", 1)), 0o644))
	wantSteps(t, apply(t, m, ApplyOptions{}, "- {name: alice, groups: [], ssh_keys: [], internal_ssh: false}"), "remove-key alice, remove-key alice, remove-key alice, leave alice")
	if got := read(t, m.Root, "home/alice/.ssh/authorized_keys"); got != "# note\n"+own.String()+"\n"+record() {
		t.Errorf("got %q", got)
	}
	contains(t, read(t, m.Root, "etc/group"), "sudo:x:27:bob,alice\n", "lab:x:32000:\n")
	private := read(t, m.Root, "home/alice/.ssh/id_ecdsa")
	wantSteps(t, apply(t, m, ApplyOptions{}, "- {name: alice, internal_ssh: true}"), "add-internal-key alice")
	if read(t, m.Root, "home/alice/.ssh/id_ecdsa") != private {
		t.Error("the private key was replaced")
	}
}

func TestANewHomeGetsTheKeysAndTheOldOneStays(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	apply(t, m, ApplyOptions{}, alice(newKey(t, "first")))
	old := tree(t, m.Root+"/home")
	apply(t, m, ApplyOptions{}, "- {name: alice, home: /srv/alice, shell: /bin/zsh, gecos: Al, ssh_keys: null}")
	contains(t, read(t, m.Root, "etc/passwd"), ":Al:/srv/alice:/bin/zsh\n")
	if got := comments(t, m.Root); got != "first, alice@soperator-internal" || tree(t, m.Root+"/home") != old {
		t.Errorf("got %s", got)
	}
}

func TestTheUIDOfAHomeThatOutlivedItsAccountGoesToNobodyElse(t *testing.T) {
	for _, more := range []string{"", fmt.Sprintf("- {name: alice, gid: %d}", ownGID)} {
		m := Manager{Root: teamRoot(t, map[string]string{"home/alice/work": "", "etc/adduser.conf": fmt.Sprint("USERGROUPS=no\nFIRST_UID=", ownUID)})}
		check(t, os.Chown(m.Root+"/home/alice", ownUID, ownGID))
		apply(t, m, ApplyOptions{}, homeless("first")+more)
		passwd := read(t, m.Root, "etc/passwd")
		if strings.Contains(passwd, fmt.Sprintf("first:x:%d:", ownUID)) || strings.Contains(passwd, fmt.Sprintf("alice:x:%d:", ownUID)) != (more != "") {
			t.Errorf("got\n%s", passwd)
		}
	}
}

func homeless(names ...string) (text string) {
	for _, name := range names {
		text += "- {home: /nonexistent, name: " + name + "}\n"
	}
	return text
}

func TestSourcesAndPruning(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	staff, interns := ApplyOptions{Source: "staff", Prune: true}, ApplyOptions{Source: "interns", Prune: true, Adopt: true}
	apply(t, m, staff, homeless("a", "b", "c"))
	wantSteps(t, apply(t, m, interns, homeless("i")), "create i")
	for _, empty := range []string{"users: null", `{"users": null}`, "{}", "# nobody"} {
		wantSteps(t, apply(t, m, staff, empty), "")
	}
	if _, err := m.Apply(t.Context(), teamOf(t, homeless("i", "b")), interns); err == nil || !strings.Contains(err.Error(), "managed by the source 'staff'") {
		t.Errorf("got %v", err)
	}
	wantSteps(t, apply(t, m, ApplyOptions{Source: "staff"}, homeless("a")), "")
	wantSteps(t, apply(t, m, staff, homeless("a")), "lock b, lock c")
	_, err := m.Lock(t.Context(), "c")
	check(t, err)
	wantSteps(t, apply(t, m, staff, homeless("a", "b", "c")), "unlock b")
	apply(t, m, staff, homeless("a", "c"))
	wantSteps(t, apply(t, m, interns, homeless("i", "b")), "adopt b, unlock b")
	wantSteps(t, apply(t, m, staff, homeless("a", "c")), "")
}

func TestEveryProblemIsFoundInOneRun(t *testing.T) {
	m := withDirectory(t, teamRoot(t, nil))
	apply(t, m, ApplyOptions{}, homeless("kept, uid: 35000"))
	before := tree(t, m.Root)
	_, err := m.Apply(t.Context(), teamOf(t, `name,uid,home,groups,gecos
root
bob
kept,35001
ldap
a,31000
b,0
c,,/home/bob
d,,/srv/d,staff
e,,/srv/d/e
f,,,Sudo
g,,,,a:b
h,31002,,staff
Bob
`), ApplyOptions{})
	bad, ok := errors.AsType[*TeamError](err)
	if !ok || tree(t, m.Root) != before {
		t.Fatalf("got %v", err)
	}
	wants := []string{
		"root or a system account", "does not manage", "never changed", "user of the directory", "taken by bob", "kept for system", "the home of 'bob'",
		"group of the directory", "overlaps the new home", "only in letter case", "colon", "taken by a user of the directory", "only in letter case",
	}
	if len(bad.Problems) != len(wants) {
		t.Fatalf("got %+v", bad.Problems)
	}
	for i, p := range bad.Problems {
		if p.Line != i+2 || !strings.Contains(p.Message, wants[i]) || p.Fix == "" {
			t.Errorf("got %+v, want %q on line %d", p, wants[i], i+2)
		}
	}
	if _, err := m.Apply(t.Context(), teamOf(t, "- name: root"), ApplyOptions{Adopt: true}); err == nil {
		t.Error("root was adopted")
	}
}

func TestIDsThatTheFileNamesAreNotHandedOut(t *testing.T) {
	m := withDirectory(t, teamRoot(t, map[string]string{"etc/adduser.conf": "FIRST_UID=31000\nFIRST_GID=31000"}))
	apply(t, m, ApplyOptions{}, homeless("a, groups: [lab, d]", "b, gid: 31003", "c, uid: 31001", "d, uid: 31003"))
	contains(t, read(t, m.Root+"/etc", "passwd", "group"), "a:x:31004:31004:", "b:x:31005:31003:", "c:x:31001:31001:", "d:x:31003:a\n", "lab:x:31006:a\n")
}

func TestALinkToRootsDirectoryStopsNobodyAndTakesNoKey(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	apply(t, m, ApplyOptions{}, alice(newKey(t, "first"))+homeless("b"))
	ssh, shadow := m.Root+"/home/alice/.ssh", read(t, m.Root, "etc/shadow")
	check(t, errors.Join(os.Rename(ssh, ssh+".real"), os.Symlink("../../etc", ssh)))
	// sshd finds no key there either, so nobody needs a lock.
	wantSteps(t, apply(t, m, ApplyOptions{}, alice()+homeless("b, gecos: B")), "set-gecos b")
	if _, err := m.AddKeys(t.Context(), "alice", []keys.Public{newKey(t, "")}); err == nil || read(t, m.Root, "etc/shadow") != shadow {
		t.Errorf("got %v", err)
	}
	check(t, errors.Join(os.Remove(ssh), os.Rename(ssh+".real", ssh)))
	wantSteps(t, apply(t, m, ApplyOptions{}, alice()+homeless("b")), "remove-key alice")
}

func TestAnExportGivesAnotherClusterTheSameIDs(t *testing.T) {
	for _, format := range []string{"yaml", "json", "csv"} {
		from, to := Manager{Root: teamRoot(t, nil)}, Manager{Root: teamRoot(t, map[string]string{"etc/adduser.conf": "FIRST_UID=1\nFIRST_GID=45000"})}
		apply(t, from, ApplyOptions{}, alice(newKey(t, "=1+1"))+homeless("a, uid: 36000, gid: 37000, gecos: '@Zoë', groups: [lab]", "b, uid: 36001, gid: 37000", "locked"))
		_, err := from.Lock(t.Context(), "locked")
		check(t, err)
		var first, second strings.Builder
		warnings, err := from.Export(&first, format, DefaultSource)
		check(t, err)
		contains(t, fmt.Sprint(warnings), "'locked' is locked, and left out")
		apply(t, to, ApplyOptions{}, first.String())
		_, err = to.Export(&second, format, DefaultSource)
		check(t, err)
		contains(t, read(t, to.Root+"/etc", "passwd", "group"), "a:x:36000:37000:@Zoë:", "b:x:36001:37000:", "a:x:37000:\n", "lab:x:32000:a\n")
		if first.String() != second.String() || len(apply(t, from, ApplyOptions{}, first.String()).Changes) > 0 {
			t.Errorf("%s\nbecame\n%s", &first, &second)
		}
	}
}

func TestUnlockPutsBackWhatWasThere(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	before := read(t, m.Root, "etc/shadow")
	for range 2 {
		_, err := m.Lock(t.Context(), "bob")
		check(t, err)
	}
	contains(t, read(t, m.Root, "etc/shadow"), "bob:!$hash:1:::::1:\n")
	_, err := m.Unlock(t.Context(), "bob")
	if check(t, err); read(t, m.Root, "etc/shadow") != before {
		t.Errorf("got\n%s", read(t, m.Root, "etc/shadow"))
	}
}

func TestRemove(t *testing.T) {
	m := Manager{Root: teamRoot(t, map[string]string{"etc/adduser.conf": "FIRST_UID=31000", "data/precious": "x"})}
	_, err := m.Remove(t.Context(), "bob", Removal{})
	if check(t, err); strings.Contains(read(t, m.Root+"/etc", accountFiles()...), "bob") {
		t.Errorf("left\n%s", read(t, m.Root+"/etc", accountFiles()...))
	}
	// bob's files still have his uid.
	apply(t, m, ApplyOptions{}, homeless("other", "bob"))
	contains(t, read(t, m.Root, "etc/passwd"), "other:x:31001:", "bob:x:31000:")

	r := ownRequest()
	_, err = createAt(t.Context(), m.Root, r)
	home := m.Root + "/home/alice"
	check(t, errors.Join(err, os.Symlink(m.Root+"/data", home+"/link"), os.Symlink("../../../data", home+"/.ssh/link"), os.Symlink("home/alice", m.Root+"/alias")))
	_, err = createAt(t.Context(), m.Root, Request{Name: "guest", Home: "/alias/guest", NoHome: true})
	check(t, err)
	if _, err := m.Remove(t.Context(), "alice", Removal{DeleteHome: true, Force: true}); err == nil || !strings.Contains(err.Error(), "holds the home of 'guest'") {
		t.Fatalf("got %v", err)
	}
	for _, name := range []string{"guest", "alice"} {
		_, err = m.Remove(t.Context(), name, Removal{DeleteHome: true, Force: true})
		check(t, err)
	}
	if left, _ := filepath.Glob(m.Root + "/home/*"); len(left) > 0 || read(t, m.Root, "data/precious") != "x" {
		t.Errorf("left %v", left)
	}
}

func TestAGIDThatIsAnotherGroupsHereIsRefused(t *testing.T) {
	for _, ids := range []string{"uid: 36000, gid: 36000", "uid: 35000, gid: 36000"} {
		from := Manager{Root: teamRoot(t, nil)}
		apply(t, from, ApplyOptions{}, homeless("a, "+ids))
		var file strings.Builder
		_, err := from.Export(&file, "yaml", DefaultSource)
		check(t, err)
		to := Manager{Root: teamRoot(t, map[string]string{"etc/group": "docker:x:36000:\n"})}
		_, err = to.Apply(t.Context(), teamOf(t, file.String()), ApplyOptions{})
		contains(t, fmt.Sprint(err), "the gid 36000 is that of the group 'docker' here")
		apply(t, to, ApplyOptions{}, homeless("a, groups: [docker], "+ids))
	}
}

func TestAUserWhoComesBackHasNoKeyThatTheFileHasDropped(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	kept := newKey(t, "kept")
	apply(t, m, ApplyOptions{}, alice(newKey(t, "dropped"), kept))
	appendTo(t, m.Root+"/home/alice/.ssh/authorized_keys", newKey(t, "own").String())
	_, err := m.Remove(t.Context(), "alice", Removal{Force: true})
	check(t, err)
	contains(t, fmt.Sprint(apply(t, m, ApplyOptions{}, alice(kept)).Warnings), "is renamed to .ssh.removed-")
	if got := comments(t, m.Root); got != "kept, alice@soperator-internal" {
		t.Errorf("got %s", got)
	}
}

func TestAnotherClustersInternalKeyIsAKeyLikeAnyOther(t *testing.T) {
	m, file := Manager{Root: teamRoot(t, nil)}, alice(newKey(t, "alice@soperator-internal"))
	apply(t, m, ApplyOptions{}, strings.Replace(file, "}", ", internal_ssh: false}", 1))
	wantSteps(t, apply(t, m, ApplyOptions{}, strings.Replace(file, "}", ", internal_ssh: true}", 1)), "add-internal-key alice")
}

func TestAnAccountThatExpiresTodayIsStillLocked(t *testing.T) {
	m := Manager{Root: teamRoot(t, map[string]string{"etc/shadow": fmt.Sprintf("bob:$hash:1:::::%d:\n", today())})}
	_, err := m.Lock(t.Context(), "bob")
	check(t, err)
	contains(t, read(t, m.Root, "etc/shadow"), "bob:!$hash:1:::::1:\n")
}
