package userctl

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/userctl/internal/disk"
)

// daemon applies files as the daemon does, and keeps its fallback as text.
type daemon struct {
	t        *testing.T
	m        Manager
	name     string // the fallback's
	fallback []byte
}

func newDaemon(t *testing.T) *daemon { return &daemon{t: t, m: Manager{Root: teamRoot(t, nil)}} }

func (d *daemon) try(text string) (Applied, error) {
	d.t.Helper()
	last, _ := ParseTeam(d.name, d.fallback) // at first there is none
	var file *Team
	if text != "" {
		file = teamOf(d.t, text)
	}
	applied, err := d.m.ApplyRest(d.t.Context(), file, last, prune)
	if applied.Next != nil {
		var encodeErr error
		d.fallback, encodeErr = applied.Next.Encode(d.name)
		check(d.t, encodeErr)
	}
	return applied, err
}

func (d *daemon) apply(text string) Applied {
	d.t.Helper()
	applied, err := d.try(text)
	check(d.t, err)
	return applied
}

func (d *daemon) restart() { d.m = nextPod(d.t, d.m) }

func TestABadEntryHoldsUpNobodyElse(t *testing.T) {
	for entry, problem := range map[string]string{
		"- {name: b, ssh_kyes: []}\n":            "not a field",
		"- {name: b, ssh_keys: [ssh-rsa AAA]}\n": "ssh_keys",
		"- {name: b, uid: 44444}\n":              "never changed",
		"- {name: b, groups: [Sudo]}\n":          "letter case",
		"- {name: b}\n- {name: b}\n":             "also on line",
		"- {name: B}\n":                          "letter case",
		"- {naem: b}\n":                          "not a field",
		"- {name: B Smith}\n":                    "has a space",
		"- {uid: 35000}\n":                       "no name",
		"- b\n":                                  "no fields",
		"- name: x\n  name: b\n":                 "given twice",
	} {
		d := newDaemon(t)
		d.apply(alice(newKey(t, "dropped")) + homeless("b, uid: 35000", "gone"))
		applied := d.apply(alice() + entry + homeless("new"))
		contains(t, fmt.Sprint(applied.Problems), problem)
		wantIn(t, d.m, "alice b new")
		wantKeys(t, d.m, "")
		wantSteps(t, d.apply(alice()+entry+homeless("new")).Result, "")

		d.restart()
		d.apply("users: [")
		wantIn(t, d.m, "alice b new")
		wantKeys(t, d.m, "")
	}
}

func TestABadEntryStillTakesAway(t *testing.T) {
	kept, dropped, added := newKey(t, "kept"), newKey(t, "dropped"), newKey(t, "added")
	with := func(entry, fields string) string { return strings.Replace(entry, "}", ", "+fields+"}", 1) }
	for _, name := range []string{"last", "last.yaml", "last.csv"} {
		d := newDaemon(t)
		d.name = name
		d.apply(with(alice(kept, dropped), "groups: [sudo, lab]"))
		bad := with(alice(kept, added), "groups: [lab, more], shell: zsh")
		wantSteps(t, d.apply(bad).Result, "remove-key alice, leave alice")

		// What a flaw may hide stays.
		wantSteps(t, d.apply("- {name: alice, ssh_kyes: [], groups: [a/b]}\n").Result, "")
		d.restart()
		wantSteps(t, d.apply(bad).Result, "create alice, create-group lab, join alice")
		wantKeys(t, d.m, "kept")

		wantSteps(t, d.apply(with(bad, "active: no")).Result, "lock alice")
		wantSteps(t, d.apply(with(bad, "active: yes")).Result, "")
		d.restart()
		d.apply("")
		wantIn(t, d.m, "")
	}
}

func TestTheFallbackUndoesNothing(t *testing.T) {
	d := newDaemon(t)
	d.apply(alice(newKey(t, "dropped")) + homeless("pruned", "removed"))
	outdated := d.fallback
	d.apply(alice())
	_, err := d.m.Remove(t.Context(), "removed", Removal{})
	check(t, err)
	d.fallback = outdated
	wantSteps(t, d.apply("").Result, "")
}

func TestANewPodKnowsACutOffFileByTheFallback(t *testing.T) {
	for _, text := range []string{"users:\n", "name,home\na,/nonexistent\nbe", "users:\n- name: a\n  home: /nonexistent\n- na"} {
		d := newDaemon(t)
		d.apply(homeless("a", "ben", "c"))
		d.restart()
		if applied := d.apply(text); !applied.Refused || applied.Next != nil {
			t.Errorf("%q: got %+v", text, applied)
		}
		wantIn(t, d.m, "a ben c")
	}
}

func TestALostColumnHoldsUpNoRemoval(t *testing.T) {
	d := newDaemon(t)
	d.apply(alice(newKey(t, "granted")) + homeless("b"))
	applied := d.apply("name,uid\nalice,\n")
	contains(t, fmt.Sprint(applied.Problems), "no column ssh_keys")
	wantSteps(t, applied.Result, "lock b")
}

func TestARunThatFailsStillTakesAway(t *testing.T) {
	for name, breakIt := range map[string]func(*Manager){
		"the directory is down": func(m *Manager) {
			*m = withDirectory(t, m.Root)
			m.getent = "false"
		},
		"a home cannot be made": func(m *Manager) {
			m.fault = func(_, path string) error {
				if strings.Contains(path, "srv") {
					return syscall.EROFS
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t)
			d.apply(strings.Replace(alice(newKey(t, "dropped")), "}", ", groups: [sudo]}", 1) + homeless("gone", "idle"))
			breakIt(&d.m)
			applied, err := d.try(alice(newKey(t, "added")) + homeless("idle, active: false") + "- {name: new, home: /srv/new}\n")
			if err == nil || len(applied.Problems) > 0 {
				t.Fatalf("got %+v, %v", applied, err)
			}
			wantIn(t, d.m, "alice")
			contains(t, read(t, d.m.Root, "etc/group"), "sudo:x:27:bob\n")
			if strings.Contains(comments(t, d.m.Root), "dropped") {
				t.Error("the key stays")
			}
			d.restart()
			d.apply("")
			wantIn(t, d.m, "alice")
		})
	}
}

func TestALockDoesNotWaitForTheGroupFile(t *testing.T) {
	d := newDaemon(t)
	d.apply(homeless("a, groups: [sudo]", "gone"))
	d.m.fault = func(_, path string) error {
		if strings.HasSuffix(path, disk.Staged("group")) {
			return syscall.EIO
		}
		return nil
	}
	applied, err := d.try(homeless("a"))
	if !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
	contains(t, fmt.Sprint(applied.Warnings), "could be taken away")
	wantIn(t, d.m, "a")
}

func TestAHomeKeepsItsUID(t *testing.T) {
	withHome := func(t *testing.T, pod Pod) Manager {
		m := Manager{Root: teamRoot(t, map[string]string{"home/alice/work": "", "etc/adduser.conf": "USERGROUPS=no"}), Pod: pod}
		check(t, os.Chown(m.Root+"/home/alice", ownUID, ownGID))
		return m
	}
	entry := fmt.Sprintf("- {name: alice, gid: %d}\n", ownGID)
	for _, pod := range []Pod{{}, {Own: true}, {Own: true, IDs: IDRange{ownUID + 100, ownUID + 200}}} {
		m := withHome(t, pod)
		wantRefusal(t, m, prune, strings.Replace(entry, "}", ", uid: 35000}", 1), fmt.Sprint("/home/alice exists and belongs to uid ", ownUID), "put that uid in the team file")
		wantRefusal(t, m, prune, homeless(fmt.Sprint("first, uid: ", ownUID))+entry, fmt.Sprintf("team:1: the uid %d owns the home of 'alice'", ownUID))
		apply(t, m, prune, entry)
		contains(t, read(t, m.Root, "etc/passwd"), fmt.Sprintf("alice:x:%d:", ownUID))
	}
	m := withHome(t, Pod{})
	apply(t, m, prune, homeless(fmt.Sprint("first, uid: ", ownUID)))
	wantRefusal(t, m, prune, entry, fmt.Sprintf("belongs to uid %d, which is taken by first", ownUID))
	_, err := m.Remove(t.Context(), "first", Removal{Force: true})
	check(t, err)
	wantRefusal(t, m, prune, entry, "which was that of first")
}

func TestAnEntryThatNeedsAnIDRangeIsAProblemOfItsOwn(t *testing.T) {
	d := newDaemon(t)
	d.m.Own = true
	file := homeless("a, uid: 35000", "b", "c, uid: 35001, groups: [lab]", "d, uid: 35002, groups: [lab]")
	applied := d.apply(file)
	if len(applied.Problems) != 2 || applied.Problems[0].Line != 2 || applied.Problems[1].Line != 3 {
		t.Fatalf("got %+v", applied.Problems)
	}
	contains(t, applied.Problems[0].Fix, "--id-range")
	contains(t, applied.Problems[1].Message, "the group 'lab' has no gid")
	wantIn(t, d.m, "a c d")

	d.m.IDs = IDRange{20000, 29999}
	wantSteps(t, d.apply(file).Result, "create b, create-group lab, join c, join d")
}

func TestWhoeverIsPutOutStaysOut(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		d, in := newDaemon(t), map[string]bool{}
		d.name = rapid.SampledFrom([]string{"last", "last.yaml", "last.csv"}).Draw(r, "fallback")
		for range rapid.IntRange(1, 4).Draw(r, "steps") {
			if rapid.Bool().Draw(r, "restart") {
				d.restart()
			}
			text := "users:\n" + homeless("always")
			next := maps.Clone(in)
			next["always"] = true
			for _, name := range []string{"a", "b", "c"} {
				switch rapid.SampledFrom([]string{"good", "dropped", "inactive", "bad", "bad and inactive", "nameless"}).Draw(r, name) {
				case "good":
					text, next[name] = text+homeless(name), true
				case "bad":
					text += homeless(name + ", groups: [Sudo]")
				case "nameless":
					text += "- {naem: " + name + "}\n"
				case "inactive":
					text += homeless(name + ", status: left")
					delete(next, name)
				case "bad and inactive":
					text += homeless(name + ", locked: yes, shell: sh")
					fallthrough
				default:
					delete(next, name)
				}
			}
			if rapid.IntRange(0, 3).Draw(r, "unreadable") == 0 {
				text, next = text+"\t[\n", in
			}
			d.apply(text)
			if in = next; whoIsIn(t, d.m) != strings.Join(slices.Sorted(maps.Keys(in)), " ") {
				r.Fatalf("after\n%s%q can log in, want %v", text, whoIsIn(t, d.m), in)
			}
		}
	})
}

func TestAGarbledRowHoldsUpNobodyAndDropsNobody(t *testing.T) {
	d := newDaemon(t)
	d.apply("name,gecos,home\na,Zoë,/nonexistent\n")
	d.apply("name,gecos,home\na,Zo\xeb,/nonexistent\nb,,/nonexistent\n")
	if contains(t, read(t, d.m.Root, "etc/passwd"), ":Zoë:", "\nb:"); locked(t, d.m, "a") {
		t.Error("a is locked")
	}
}

func TestTheDaemonsHintsNameItsOwnFlags(t *testing.T) {
	problems := newDaemon(t).apply("- {name: bob}\n").Problems
	if len(problems) != 1 || !strings.Contains(fmt.Sprint(problems), "--users-adopt") {
		t.Errorf("got %+v", problems)
	}
}
