package userctl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sagent/userctl/internal/accounts"
)

// newPod is a fresh container of the test's image.
func newPod(t *testing.T, stateDir string, more map[string]string) Manager {
	t.Helper()
	m := Manager{Root: newRoot(t, more), Pod: Pod{Own: true, IDs: IDRange{20000, 29999}, StateDir: stateDir, SlurmUser: "slurm"}}
	synced(t, m)
	return m
}

func synced(t *testing.T, m Manager) Synced {
	t.Helper()
	s, err := m.Sync(t.Context())
	check(t, err)
	return s
}

func createIn(t *testing.T, m Manager, name string, groups ...string) Account {
	t.Helper()
	a, _, err := m.Create(t.Context(), Request{Name: name, NoHome: true, Groups: groups})
	check(t, err)
	return a
}

func lockedIn(t *testing.T, m Manager, name string) bool {
	t.Helper()
	s, err := m.readSnapshot()
	check(t, err)
	defer s.close()
	return isLocked(s.files, name, today())
}

func editFile(t *testing.T, m Manager, name, old, with string) {
	t.Helper()
	text := read(t, m.Root+"/etc", name)
	contains(t, text, old)
	check(t, os.WriteFile(m.Root+"/etc/"+name, []byte(strings.Replace(text, old, with, 1)), 0o640))
}

func TestAccountsOutliveThePodAndHoldForEveryReplica(t *testing.T) {
	dir := t.TempDir()
	a, b := newPod(t, dir, nil), newPod(t, dir, nil)
	if alice, carol := createIn(t, a, "alice", "sudo"), createIn(t, b, "carol", "sudo"); alice.UID != 20000 || carol.UID != 20001 {
		t.Errorf("got the uids %d and %d", alice.UID, carol.UID)
	}
	_, err := b.Lock(t.Context(), "alice")
	check(t, err)
	_, err = a.Remove(t.Context(), "carol", Removal{})
	check(t, err)
	_, err = a.Remove(t.Context(), "bob", Removal{})
	check(t, err)

	next := newPod(t, dir, nil)
	contains(t, read(t, next.Root+"/etc", "passwd", "group"), "alice:x:20000:20000:", "sudo:x:27:alice\n", "alice:x:20000:\n")
	if passwd := read(t, next.Root+"/etc", "passwd"); !lockedIn(t, next, "alice") || strings.Contains(passwd, "carol") || strings.Contains(passwd, "bob") {
		t.Errorf("the new pod lets somebody in:\n%s", read(t, next.Root+"/etc", "passwd", "shadow"))
	}
	if dave := createIn(t, next, "dave"); dave.UID != 20002 {
		t.Errorf("dave got the uid %d", dave.UID)
	}
	if before := synced(t, a); synced(t, a).Generation != before.Generation || synced(t, b).Generation != before.Generation {
		t.Error("a sync with nothing to do changed the store")
	}
}

func TestWhatShadowsToolsChangeIsKeptToo(t *testing.T) {
	dir := t.TempDir()
	a, b := newPod(t, dir, nil), newPod(t, dir, nil)
	createIn(t, a, "alice")
	synced(t, b)
	// Each pod has a change that the other has not seen.
	editFile(t, a, "shadow", "alice:*:", "alice:$new:")
	editFile(t, a, "group", "sudo:x:27:bob", "sudo:x:27:bob,alice")
	editFile(t, a, "passwd", "slurm:x:64030", "slurm:x:401")
	editFile(t, a, "passwd", "bob:", "twin:x:20001:100::/:/bin/sh\ntoor:x:0:0::/:/bin/sh\nbob:")
	createIn(t, b, "carol", "sudo")
	_, err := b.Lock(t.Context(), "alice")
	check(t, err)

	if warnings := synced(t, a).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "'twin' is taken back") {
		t.Errorf("got the warnings %q", warnings)
	}
	contains(t, read(t, a.Root+"/etc", "passwd"), "slurm:x:401")
	next := newPod(t, dir, nil)
	all := read(t, next.Root+"/etc", "passwd", "group")
	if contains(t, all, "sudo:x:27:bob,carol,alice\n", "slurm:x:64030", "toor:x:0:"); strings.Contains(all, "twin") || !lockedIn(t, next, "alice") {
		t.Errorf("got\n%s", all+read(t, next.Root+"/etc", "shadow"))
	}
}

func TestAnEmptiedFileIsRestoredAndNotSpread(t *testing.T) {
	m := newPod(t, t.TempDir(), nil)
	createIn(t, m, "alice")
	check(t, errors.Join(os.WriteFile(m.Root+"/etc/passwd", []byte("oops:x:7:7::/:/bin/sh\n"), 0o644), os.Truncate(m.Root+"/etc/group", 0)))
	synced(t, m)
	for _, pod := range []Manager{m, newPod(t, m.StateDir, nil)} {
		contains(t, read(t, pod.Root+"/etc", "passwd", "group"), "root:x:0:0", "alice:x:20000:20000", "alice:x:20000:\n")
	}
}

func TestANewImageKeepsItsOwnAccounts(t *testing.T) {
	old := newPod(t, t.TempDir(), map[string]string{"etc/group": "docker:x:104:\nvideo:x:44:\n"})
	createIn(t, old, "alice", "docker", "video")
	next := newPod(t, old.StateDir, map[string]string{"etc/group": "sssd:x:44:\ndocker:x:990:\n", "etc/passwd": "root:x:0:0::/root:/bin/sh\nsssd:x:44:44::/:/bin/false\n"})
	if got := read(t, next.Root+"/etc", "group"); got != "sssd:x:44:\ndocker:x:990:alice\nalice:x:20000:\n" {
		t.Errorf("got\n%s", got)
	}
	contains(t, read(t, next.Root+"/etc", "passwd"), "sssd:", "alice:")
}

func TestReplicasNeverGiveOutOneIDTwice(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for pod := range 3 {
		m := newPod(t, dir, nil)
		writers.Go(func() {
			for i := range 4 {
				if _, _, err := m.Create(t.Context(), Request{Name: fmt.Sprintf("u%d%d", pod, i), NoHome: true}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	passwd := read(t, newPod(t, dir, nil).Root+"/etc", "passwd")
	for uid := 20000; uid < 20012; uid++ {
		contains(t, passwd, fmt.Sprintf(":x:%d:", uid))
	}
}

func TestALockReturnsOnceEveryReplicaHasIt(t *testing.T) {
	dir := t.TempDir()
	a, b := newPod(t, dir, nil), newPod(t, dir, nil)
	createIn(t, a, "alice")
	replica := NewReplica(dir)
	defer replica.Close()
	before := synced(t, b).Generation
	check(t, replica.Reached(before))
	done := make(chan error, 1)
	go func() {
		_, err := a.Lock(t.Context(), "alice")
		done <- err
	}()
	for synced(t, b).Generation == before {
		time.Sleep(time.Millisecond)
	}
	select {
	case err := <-done:
		t.Fatalf("the lock did not wait: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	check(t, replica.Reached(before+1))
	check(t, <-done)
}

// fullAt is a volume at dir that takes no new file and lets none grow.
func noRoomIn(dir string) func(op, path string) error {
	return func(op, path string) error {
		if strings.HasPrefix(path, dir) && (op == "create" || op == "mkdir" || op == "link" || op == "allocate" && strings.HasSuffix(path, "sagent-users")) {
			return syscall.ENOSPC
		}
		return nil
	}
}

func TestAFullStateVolumeTakesLocksButNoNewUser(t *testing.T) {
	m := newPod(t, t.TempDir(), nil)
	createIn(t, m, "alice")
	m.fault = noRoomIn(m.StateDir)
	before := tree(t, m.Root)
	if _, _, err := m.Create(t.Context(), Request{Name: "carol", NoHome: true}); !errors.Is(err, syscall.ENOSPC) || tree(t, m.Root) != before {
		t.Errorf("got %v and\n%s", err, tree(t, m.Root))
	}
	for _, name := range []string{"alice", "bob"} {
		_, err := m.Lock(t.Context(), name)
		if check(t, err); !lockedIn(t, newPod(t, m.StateDir, nil), name) {
			t.Errorf("%s is back in a new pod", name)
		}
	}
}

func TestALockNeedsNoRoom(t *testing.T) {
	for old, want := range map[string]string{
		"bob:*:20453::::::":                "bob:!*::::::0001:",
		"bob:$h:20453:0:99999:7::99999:":   "bob:!$h:20453:0:99999:7::0001:",
		"bob:$h::0:99999:7:::":             "bob:!$h:::99999:::1:",
		"bob:$h:20453:0:99999:7::1234567:": "bob:!$h:20453:0:99999:7::000001:",
	} {
		m := Manager{Root: newRoot(t, map[string]string{"etc/shadow": "root:*:1::::::\n" + old + "\nlast:*:1::::::\n"})}
		m.fault = noRoomIn(m.Root)
		_, err := m.Lock(t.Context(), "bob")
		if got := read(t, m.Root+"/etc", "shadow"); err != nil || got != "root:*:1::::::\n"+want+"\nlast:*:1::::::\n" || !lockedIn(t, m, "bob") {
			t.Errorf("%s: got %v and\n%s", old, err, got)
		}
		m.fault = nil
		if _, err := m.Unlock(t.Context(), "bob"); err != nil || lockedIn(t, m, "bob") {
			t.Errorf("%s stays locked: %v", old, err)
		}
	}
}

// Whichever write fails, the user ends up whole on every replica or on none, and the others stay.
func TestEachWriteToTheStoreFailsInTurn(t *testing.T) {
	for failing := 0; ; failing++ {
		m := newPod(t, t.TempDir(), nil)
		createIn(t, m, "alice")
		var mu sync.Mutex
		count := 0
		m.fault = func(_, path string) error {
			mu.Lock()
			defer mu.Unlock()
			if strings.HasPrefix(path, m.StateDir) || strings.Contains(path, "sagent-synced") {
				if count++; count > failing {
					return syscall.EIO
				}
			}
			return nil
		}
		_, _, err := m.Create(t.Context(), Request{Name: "carol", NoHome: true})
		m.fault = nil
		synced(t, m)
		here, there := read(t, m.Root+"/etc", "passwd", "group"), read(t, newPod(t, m.StateDir, nil).Root+"/etc", "passwd", "group")
		if contains(t, there, "alice:x:20000:20000"); here != there || (err == nil && !strings.Contains(there, "carol")) {
			t.Fatalf("write %d: got %v, and\n%s\nbeside\n%s", failing, err, here, there)
		}
		if count <= failing {
			return
		}
	}
}

func TestAStoreThatCannotBeReadChangesNothing(t *testing.T) {
	for content, want := range map[string]string{
		"# sagent-accounts 2\n": "a later sagent", "": "does not start with", "# sagent-accounts 1\nset passwd al": "is cut off",
		"# sagent-accounts 1\nalice\nend 1\n": "is damaged in line 2", "gone": "no such file",
	} {
		m := newPod(t, t.TempDir(), nil)
		createIn(t, m, "alice")
		path, before := filepath.Join(m.StateDir, "accounts"), tree(t, m.Root)
		if check(t, os.WriteFile(path, []byte(content), 0o600)); content == "gone" {
			check(t, os.Remove(path))
		}
		if _, err := m.Sync(t.Context()); err == nil || !strings.Contains(err.Error(), want) || tree(t, m.Root) != before {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestVersion1OfTheStoreOpens(t *testing.T) {
	dir := t.TempDir()
	const stored = "# sagent-accounts 1\nset group alice:x:20000:\nset passwd alice:x:20000:20000::/home/alice:/bin/bash\ndelete passwd bob\n" +
		"set shadow alice:*:20453::::::\nend 3\nset shadow alice:!*:20453:::::1:\nend 4\nset shadow alice:*:20\n\n\n"
	check(t, os.WriteFile(dir+"/accounts", []byte(stored), 0o600))
	m := newPod(t, dir, nil)
	if passwd := read(t, m.Root+"/etc", "passwd"); synced(t, m).Generation != 4 || !lockedIn(t, m, "alice") || strings.Contains(passwd, "bob") {
		t.Errorf("got\n%s", passwd)
	}
}

func TestAPodWithItsOwnAccountsGuessesNoID(t *testing.T) {
	m := Manager{Root: newRoot(t, nil), Pod: Pod{Own: true}}
	for _, r := range []Request{{Name: "a", NoHome: true}, {Name: "a", System: true}, {Name: "a", UID: new(31001), NoHome: true}} {
		if _, _, err := m.Create(t.Context(), r); err == nil || !strings.Contains(err.Error(), "cannot know which ids are free") {
			t.Errorf("%+v: got %v", r, err)
		}
	}
	if a, _, err := m.Create(t.Context(), Request{Name: "a", UID: new(4000), NoHome: true}); err != nil || a.GID != 4000 {
		t.Errorf("got %+v, %v", a, err)
	}
	m.IDs = IDRange{59999, 65536}
	if first, second := createIn(t, m, "b"), createIn(t, m, "c"); first.UID != 59999 || second.UID != 65536 {
		t.Errorf("got %d and %d", first.UID, second.UID)
	}
	if _, _, err := m.Create(t.Context(), Request{Name: "d", System: true}); err == nil || !strings.Contains(err.Error(), "no id is free in the range 59999-65536") {
		t.Errorf("got %v", err)
	}
}

func TestARangePassesOverTheOwnerOfAHome(t *testing.T) {
	m := Manager{Root: newRoot(t, map[string]string{"home/gone/.profile": ""}), Pod: Pod{IDs: IDRange{ownUID, ownUID + 9}}}
	check(t, os.Chown(m.Root+"/home/gone", ownUID, -1))
	if a := createIn(t, m, "a"); a.UID <= ownUID || a.UID > ownUID+9 {
		t.Errorf("got the uid %d", a.UID)
	}
}

func TestSubordinateIDsCoverNoIDInUse(t *testing.T) {
	const passwd = "root:x:0:0::/:/bin/sh\n"
	for name, c := range map[string]struct {
		files map[string]string
		pod   Pod
		want  string
	}{
		"a uid":            {map[string]string{"etc/passwd": passwd + "big:x:108000:100::/:/bin/sh\n"}, Pod{}, "a:108001:65536\n"},
		"a gid":            {map[string]string{"etc/group": "big:x:165535:\n"}, Pod{}, "a:165536:65536\n"},
		"a removed user":   {map[string]string{"etc/sagent-users": "# sagent-users 1\ngone:108000:::::\n"}, Pod{}, "a:108001:65536\n"},
		"the site's range": {map[string]string{"etc/login.defs": "UID_MAX 120000\n"}, Pod{}, "a:120001:65536\n"},
		"the id range":     {map[string]string{}, Pod{IDs: IDRange{40000, 130000}}, "a:130001:65536\n"},
		"other nodes":      {map[string]string{}, Pod{Own: true, IDs: IDRange{40000, 49999}}, ""},
		"a named start":    {map[string]string{"etc/login.defs": "SUB_UID_MIN 500000\n"}, Pod{Own: true, IDs: IDRange{40000, 49999}}, "a:500000:65536\n"},
		"a fixed block":    {map[string]string{"etc/login.defs": "SUB_UID_DETERMINISTIC yes\n", "etc/group": "big:x:108000:\n"}, Pod{}, ""},
	} {
		c.files["etc/subuid"] = ""
		m := Manager{Root: newRoot(t, c.files), Pod: c.pod}
		if createIn(t, m, "a"); read(t, m.Root+"/etc", "subuid") != c.want {
			t.Errorf("%s: got %q", name, read(t, m.Root+"/etc", "subuid"))
		}
	}
}

func TestNoNewIDLiesInASubordinateBlock(t *testing.T) {
	m := Manager{Root: newRoot(t, nil), Pod: Pod{IDs: IDRange{108000, 200000}}}
	if _, _, err := m.Create(t.Context(), Request{Name: "a", UID: new(108000), NoHome: true}); err == nil || !strings.Contains(err.Error(), "subordinate id of 'bob'") {
		t.Errorf("got %v", err)
	}
	if a := createIn(t, m, "a"); a.UID != 165536 {
		t.Errorf("got the uid %d", a.UID)
	}
}

func FuzzIDRange(f *testing.F) {
	for _, seed := range []string{"20000-29999", " 1000 - 1000 ", "999-2000", "2000-1000", "1000-4294967295", "-", "1e3-2e3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseIDRange(text)
		if again, _ := ParseIDRange(r.String()); again != r || r.IsSet() == (err != nil) {
			t.Fatalf("%q gives %v, %v", text, r, err)
		} else if err == nil && (r.First < 1000 || r.Last < r.First || accounts.CheckID(r.Last) != nil) {
			t.Fatalf("%q gives %v", text, r)
		}
	})
}
