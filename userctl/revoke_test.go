package userctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sagent/internal/hint"
	"sagent/sshd/keys"
)

func locked(t *testing.T, m Manager, name string) bool {
	t.Helper()
	user, err := m.Show(name)
	check(t, err)
	return *user.Locked
}

// giveToAlice makes all in her home hers, as if she had made it.
func giveToAlice(t *testing.T, root string) {
	t.Helper()
	check(t, filepath.WalkDir(root+"/home/alice", func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, ownUID, ownGID))
	}))
}

// blob is the part of a key's line that lets its holder in.
func blob(key keys.Public) string { return strings.Fields(key.String())[1] }

// oddHome makes of alice's ~/.ssh something that sshd still takes her keys from.
type oddHome func(ssh, file, text string) error

func oddHomes() map[string]oddHome {
	return map[string]oddHome{
		".ssh is a link": func(ssh, _, _ string) error {
			return errors.Join(os.Rename(ssh, ssh+"-real"), os.Symlink(".ssh-real", ssh))
		},
		".ssh is an absolute link": func(ssh, _, _ string) error {
			return errors.Join(os.Rename(ssh, ssh+"-real"), os.Symlink("/home/alice/.ssh-real", ssh))
		},
		"the file is a link": func(ssh, file, _ string) error {
			return errors.Join(os.Rename(file, ssh+"/../keys"), os.Symlink("../keys", file))
		},
		"the file has two names": func(ssh, file, _ string) error { return os.Link(file, ssh+"/../keys") },
		"all is read-only":       func(ssh, file, _ string) error { return errors.Join(os.Chmod(file, 0o400), os.Chmod(ssh, 0o500)) },
		"there is a second file": func(_, file, text string) error { return os.WriteFile(file+"2", []byte(text), 0o400) },
		"the second is the first": func(_, file, _ string) error {
			return os.Symlink("authorized_keys", file+"2")
		},
		"the second is a pipe": func(_, file, _ string) error { return syscall.Mkfifo(file+"2", 0o600) },
		"it has over 4 MiB": func(_, file, text string) error {
			return os.WriteFile(file, []byte(strings.Repeat("# padding\n", 1<<19)+strings.TrimSuffix(text, "\n")), 0o600)
		},
		"it has a long line": func(_, file, text string) error {
			return os.WriteFile(file, []byte(strings.Repeat("x", 5<<20)+"\n"+text), 0o600)
		},
		"a NUL ends the line": func(_, file, text string) error {
			return os.WriteFile(file, []byte(strings.Replace(text, " goes", "\x00goes", 1)), 0o600)
		},
	}
}

func TestAKeyGoesFromAnyHome(t *testing.T) {
	goes, stays, next := newKey(t, "goes"), newKey(t, "stays"), newKey(t, "next")
	for name, makeOdd := range oddHomes() {
		for _, how := range []string{"apply", "remove-key", "apply when full", "remove-key when full"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				m := Manager{Root: copyRoot(t, teamRoot(t, nil))}
				apply(t, m, ApplyOptions{}, alice(goes, stays))
				ssh := m.Root + "/home/alice/.ssh"
				check(t, makeOdd(ssh, m.Root+aliceKeys, read(t, m.Root, aliceKeys)))
				giveToAlice(t, m.Root)
				t.Cleanup(func() { _ = os.Chmod(ssh, 0o700) })
				limited := m
				if strings.HasSuffix(how, "full") {
					limited.fault = fullAt("/")
				}
				result, err := revokeBy(t, limited, strings.HasPrefix(how, "apply"), goes, stays)
				check(t, err)
				wantSteps(t, result, "remove-key alice")
				if holds(t, m.Root+"/home", blob(goes)) || locked(t, m, "alice") || m.Unfinished() {
					t.Fatalf("the key is there, alice is locked, or a journal is left: %v", result)
				}
				apply(t, m, ApplyOptions{}, alice(stays, next))
				if got := comments(t, m.Root); got != "stays, alice@soperator-internal, next" {
					t.Errorf("alice has %s", got)
				}
			})
		}
	}
}

func revokeBy(t *testing.T, m Manager, file bool, goes keys.Public, stays ...keys.Public) (Result, error) {
	if file {
		return m.Apply(t.Context(), teamOf(t, alice(stays...)), ApplyOptions{})
	}
	return m.RemoveKeys(t.Context(), "alice", []string{goes.Fingerprint()})
}

// holds reports whether any regular file below dir has the text.
func holds(t *testing.T, dir, text string) (found bool) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(read(t, "/", path), text) {
			found = true
		}
		return err
	}))
	return found
}

func TestAKeyBehindAHugeHoleGoes(t *testing.T) {
	m, key := Manager{Root: copyRoot(t, teamRoot(t, nil))}, newKey(t, "goes")
	apply(t, m, ApplyOptions{}, alice(key))
	f, err := os.OpenFile(m.Root+aliceKeys, os.O_WRONLY, 0)
	check(t, err)
	_, err = f.WriteAt([]byte("\n"+key.String()+" again\n"), 1<<40)
	check(t, errors.Join(err, f.Close()))
	result, err := revokeBy(t, m, true, key)
	check(t, err)
	if wantSteps(t, result, "remove-key alice"); comments(t, m.Root) != "alice@soperator-internal" {
		t.Errorf("alice has %s", comments(t, m.Root))
	}
}

func TestAKeyInTheSecondFileIsStillAddedToTheFirst(t *testing.T) {
	m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "a")
	apply(t, m, ApplyOptions{}, alice())
	check(t, os.WriteFile(m.Root+aliceKeys+"2", []byte(key.String()), 0o600))
	giveToAlice(t, m.Root)
	wantSteps(t, apply(t, m, ApplyOptions{}, alice(key)), "add-key alice")
	contains(t, read(t, m.Root, aliceKeys), blob(key))
}

func TestAPipeHoldsNoKeyAndTakesNone(t *testing.T) {
	m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "goes")
	apply(t, m, ApplyOptions{}, alice(key))
	check(t, errors.Join(os.Rename(m.Root+aliceKeys, m.Root+aliceKeys+"2"), syscall.Mkfifo(m.Root+aliceKeys, 0o600)))
	result, err := revokeBy(t, m, true, key, newKey(t, "next"))
	check(t, err)
	wantSteps(t, result, "remove-key alice")
	contains(t, fmt.Sprint(result.Warnings), "no key can be added for 'alice'", "is not a regular file")
	if holds(t, m.Root+"/home", blob(key)) || m.Unfinished() {
		t.Error("the key is there, or a journal is left")
	}
}

func immutable(_, path string) error {
	if strings.Contains(path, "/.ssh") {
		return syscall.EPERM
	}
	return nil
}

// obstacles keep alice's keys from being removed, at the commit and in the plan. Each returns the means to clear it.
func obstacles(t *testing.T) map[string]func(m *Manager) (undo func()) {
	return map[string]func(*Manager) func(){
		"unwritable": func(m *Manager) func() {
			m.fault = immutable
			return func() { m.fault = nil }
		},
		"unreadable": func(m *Manager) func() {
			check(t, os.WriteFile(m.Root+aliceKeys+"2", []byte(strings.Repeat(" ", 2<<20)+newKey(t, "").String()), 0o644))
			return func() { check(t, os.Remove(m.Root+aliceKeys+"2")) }
		},
	}
}

func wantKept(t *testing.T, err error) {
	t.Helper()
	kept, ok := errors.AsType[*KeptKeysError](err)
	if !ok || len(kept.Users) != 1 || kept.Users[0].Name != "alice" || kept.Users[0].NotLocked != nil || hint.Of(err) == "" {
		t.Fatalf("got %v", err)
	}
}

func TestWhoeverKeepsAKeyIsLockedUntilItGoes(t *testing.T) {
	for name, block := range obstacles(t) {
		t.Run(name, func(t *testing.T) {
			m, goes, stays := Manager{Root: teamRoot(t, nil)}, newKey(t, "goes"), newKey(t, "stays")
			apply(t, m, ApplyOptions{}, alice(goes, stays))
			unblock := block(&m)
			// With nothing to take away, nobody is locked.
			_, err := m.Apply(t.Context(), teamOf(t, alice(goes, stays)), ApplyOptions{})
			check(t, err)

			file := alice(stays) + homeless("b")
			result, err := m.Apply(t.Context(), teamOf(t, file), ApplyOptions{})
			wantKept(t, err)
			wantSteps(t, result, "create b, lock alice")
			before, limits := tree(t, m.Root), m.fault
			second := Manager{Root: m.Root, fault: func(op, path string) error {
				if strings.Contains(path, "/etc/") {
					t.Errorf("the second run wants to %s %s", op, path)
				} else if limits != nil {
					return limits(op, path)
				}
				return nil
			}}
			result, err = second.Apply(t.Context(), teamOf(t, file), ApplyOptions{})
			wantKept(t, err)
			if wantSteps(t, result, ""); tree(t, m.Root) != before || !locked(t, m, "alice") {
				t.Errorf("the second run left\n%s", tree(t, m.Root))
			}

			unblock()
			wantSteps(t, apply(t, m, ApplyOptions{}, file), "unlock alice, remove-key alice")
			if holds(t, m.Root+"/home", blob(goes)) || locked(t, m, "alice") {
				t.Error("the key is there, or alice is locked")
			}
		})
	}
}

func TestNoFileLiftsTheLockOfAnAdmin(t *testing.T) {
	for name, block := range obstacles(t) {
		for _, byFile := range []bool{false, true} {
			m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "goes")
			apply(t, m, ApplyOptions{}, alice(key))
			if byFile {
				_, err := m.Lock(t.Context(), "alice")
				check(t, err)
			}
			unblock := block(&m)
			_, err := revokeBy(t, m, byFile, key)
			wantKept(t, err)
			unblock()
			if wantSteps(t, apply(t, m, ApplyOptions{}, alice()), "remove-key alice"); !locked(t, m, "alice") {
				t.Errorf("%s: alice is not locked", name)
			}
		}
	}
}

func TestAKeptKeyIsNotCalledLockedWhenTheLockFails(t *testing.T) {
	m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "goes")
	apply(t, m, ApplyOptions{}, alice(key))
	m.fault = func(string, string) error { return syscall.EROFS }
	result, err := revokeBy(t, m, true, key)
	if contains(t, fmt.Sprint(result.Warnings), "the account cannot be locked"); err == nil || len(result.Changes) > 0 {
		t.Errorf("got %v and %v", result, err)
	}
}

func TestAHomeThatCannotBeMadeSparesNobody(t *testing.T) {
	m := Manager{Root: teamRoot(t, map[string]string{"home/other": ""}), fault: fullAt("/home/")}
	apply(t, m, ApplyOptions{}, homeless("gone, uid: 35000"))
	result, err := m.Apply(t.Context(), teamOf(t, alice()), ApplyOptions{Prune: true})
	if wantSteps(t, result, "lock gone"); !errors.Is(err, syscall.EDQUOT) || !locked(t, m, "gone") {
		t.Errorf("got %v", err)
	}
	m.fault = nil
	wantSteps(t, apply(t, m, ApplyOptions{Prune: true}, homeless("gone")), "unlock gone")
}

func TestANewAccountGetsNoKeyOfARemovedOne(t *testing.T) {
	m, home := Manager{Root: teamRoot(t, nil)}, "/home/alice"
	create := func(name string) func() (Result, error) {
		return func() (Result, error) {
			r := ownRequest()
			r.Name, r.Home = name, home
			_, result, err := m.Create(t.Context(), r)
			return result, err
		}
	}
	_, err := create("alice")()
	check(t, err)
	for i, comeBack := range []func() (Result, error){
		create("alice"),
		func() (Result, error) { return apply(t, m, ApplyOptions{}, alice()), nil },
		create("carol"), // with alice's uid
	} {
		old, private := newKey(t, "old"), read(t, m.Root, home+"/.ssh/id_ecdsa")
		appendTo(t, m.Root+aliceKeys, old.String()+"\n")
		check(t, os.WriteFile(m.Root+aliceKeys+"2", []byte(old.String()), 0o644))
		_, err = m.Remove(t.Context(), "alice", Removal{Force: true})
		check(t, err)
		result, err := comeBack()
		check(t, err)
		contains(t, fmt.Sprint(result), "set-aside-keys", "was the home of a removed user")
		aside, _ := filepath.Glob(m.Root + home + "/.ssh.removed-*")
		if len(aside) != i+1 || !holds(t, aside[i], blob(old)) || !holds(t, aside[i], private) {
			t.Fatalf("set aside: %v", aside)
		} else if ssh := m.Root + home + "/.ssh"; holds(t, ssh, blob(old)) || holds(t, ssh, private) || !holds(t, ssh, "@soperator-internal") {
			t.Errorf("got\n%s", tree(t, ssh))
		}
	}
}

func TestNoAccountIsMadeOverKeysThatCannotBeSetAside(t *testing.T) {
	m := Manager{Root: teamRoot(t, nil)}
	apply(t, m, ApplyOptions{}, alice(newKey(t, "old")))
	_, err := m.Remove(t.Context(), "alice", Removal{Force: true})
	check(t, err)
	before := tree(t, m.Root)
	m.fault = immutable
	_, _, createErr := m.Create(t.Context(), ownRequest())
	_, applyErr := m.Apply(t.Context(), teamOf(t, alice()), ApplyOptions{})
	for _, err := range []error{createErr, applyErr} {
		if contains(t, fmt.Sprint(err), "cannot set aside the keys"); tree(t, m.Root) != before {
			t.Errorf("got\n%s", tree(t, m.Root))
		}
	}
}

// squashed refuses root all in the homes, as an NFS server does.
func squashed(_, path string) error {
	if strings.Contains(path, "/home/") && os.Geteuid() == 0 {
		return syscall.EACCES
	}
	return nil
}

func TestAllWorksOnAVolumeThatSquashesRoot(t *testing.T) {
	m, old := Manager{Root: teamRoot(t, nil), fault: squashed}, newKey(t, "old")
	check(t, errors.Join(os.Mkdir(m.Root+"/home", 0o755), os.Chmod(m.Root+"/home", 0o777)))
	apply(t, m, ApplyOptions{}, alice(old))
	apply(t, m, ApplyOptions{}, alice(newKey(t, "next")))
	if got := comments(t, m.Root); got != "alice@soperator-internal, next" || read(t, m.Root, "home/alice/.config/app") != "x" {
		t.Errorf("alice has %s", got)
	}
	_, err := m.Remove(t.Context(), "alice", Removal{DeleteHome: true, Force: true})
	if left, _ := os.ReadDir(m.Root + "/home"); err != nil || len(left) > 0 {
		t.Errorf("got %v, and %v", err, left)
	}

	m.fault = func(_, path string) error {
		if strings.Contains(path, "/home/") {
			return syscall.EACCES
		}
		return nil
	}
	_, _, err = m.Create(t.Context(), ownRequest())
	contains(t, hint.Of(err), "no_root_squash", "give /home mode 1777")
}

func TestALinkGivesAUserNothingOfRoots(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the files must be root's")
	}
	secret := newKey(t, "secret")
	for name, trap := range map[string]func(root, ssh string) error{
		"a link to a closed file":   func(_, ssh string) error { return os.Symlink("/vault/authorized_keys", ssh+"/authorized_keys") },
		"a link to a readable file": func(_, ssh string) error { return os.Symlink("/etc/keys", ssh+"/authorized_keys") },
		"a hard link":               func(root, ssh string) error { return os.Link(root+"/vault/authorized_keys", ssh+"/authorized_keys") },
		"a link to a directory":     func(_, ssh string) error { return errors.Join(os.RemoveAll(ssh), os.Symlink("/vault", ssh)) },
		"a file that was moved":     func(root, ssh string) error { return os.Rename(root+"/home/alice/report", ssh+"/authorized_keys") },
		"a directory that was moved": func(root, ssh string) error {
			return errors.Join(os.RemoveAll(ssh), os.Rename(root+"/home/alice/backup", ssh))
		},
	} {
		m := Manager{Root: teamRoot(t, map[string]string{"vault/authorized_keys": secret.String(), "etc/keys": secret.String()})}
		apply(t, m, ApplyOptions{}, alice(secret))
		home := m.Root + "/home/alice"
		check(t, errors.Join(os.Chmod(m.Root+"/vault", 0o700), os.Chmod(m.Root+"/vault/authorized_keys", 0o600), os.Chmod(m.Root+"/etc/keys", 0o644),
			os.WriteFile(home+"/report", []byte("for root"), 0o600), os.MkdirAll(home+"/backup/old", 0o700),
			os.Remove(m.Root+aliceKeys), trap(m.Root, home+"/.ssh")))
		before := state(t, home)
		if _, err := m.AddKeys(t.Context(), "alice", []keys.Public{newKey(t, "")}); hint.Of(err) == "" || m.Unfinished() {
			t.Errorf("%s: got %v", name, err)
		}
		if _, err := revokeBy(t, m, true, secret); !strings.Contains(name, "moved") {
			wantKept(t, err)
		}
		if read(t, m.Root, "vault/authorized_keys", "etc/keys") != secret.String()+secret.String() || state(t, home) != before {
			t.Errorf("%s: got\n%s", name, state(t, m.Root))
		}
	}
}

func TestKeysThatRootPutThereAreManaged(t *testing.T) {
	old := newKey(t, "old")
	m := Manager{Root: teamRoot(t, map[string]string{aliceKeys: old.String(), aliceKeys + "2": old.String()})}
	check(t, errors.Join(os.Chown(m.Root+"/home/alice", ownUID, ownGID), os.Chmod(m.Root+"/home/alice/.ssh", 0o700)))
	apply(t, m, ApplyOptions{}, alice(old))
	apply(t, m, ApplyOptions{}, alice(newKey(t, "next")))
	if got := comments(t, m.Root); got != "alice@soperator-internal, next" {
		t.Errorf("alice has %s", got)
	}
}

func TestALinkMayLeadThroughTheUsersGroup(t *testing.T) {
	m, key := Manager{Root: teamRoot(t, nil)}, newKey(t, "goes")
	inLab := func(file string) string { return strings.Replace(file, "}", ", groups: [lab]}", 1) }
	apply(t, m, ApplyOptions{}, inLab(alice(key)))
	lab, ssh := m.Root+"/lab", m.Root+"/home/alice/.ssh"
	check(t, errors.Join(os.Mkdir(lab, 0o750), os.Rename(ssh, lab+"/ssh"), os.Symlink("/lab/ssh", ssh)))
	if os.Getuid() == 0 {
		check(t, os.Chown(lab, 0, 32000))
	}
	if wantSteps(t, apply(t, m, ApplyOptions{}, inLab(alice())), "remove-key alice"); holds(t, lab, blob(key)) {
		t.Error("the key is there")
	}
}
