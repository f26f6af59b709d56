package userctl

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sagent/sshd/keys"
)

const aliceKeys = "/home/alice/.ssh/authorized_keys"

// record spells out a released format.
func record(granted ...keys.Public) string {
	var list []string
	for _, key := range granted {
		list = append(list, strings.TrimPrefix(key.Fingerprint(), "SHA256:"))
	}
	slices.Sort(list)
	return fmt.Sprintf("# sagent-keys 1 alice:%d:default:%s\n", ownUID, strings.Join(list, ","))
}

// pods are containers with account files of their own, which take turns at one volume of homes.
type pods struct {
	t    *testing.T
	last Manager // the one that has the homes
}

func (p *pods) fresh() Manager { return Manager{Root: teamRoot(p.t, nil)} }

func (p *pods) apply(m Manager, source, text string) Result {
	p.t.Helper()
	if p.last.Root != "" && p.last.Root != m.Root {
		check(p.t, os.Rename(p.last.Root+"/home", m.Root+"/home"))
	}
	p.last = m
	return apply(p.t, m, ApplyOptions{Source: source}, text)
}

func (p *pods) restart(granted ...keys.Public) Result {
	p.t.Helper()
	return p.apply(p.fresh(), "", alice(granted...))
}

func (p *pods) edit(old, with string) {
	p.t.Helper()
	text := read(p.t, p.last.Root, aliceKeys)
	contains(p.t, text, old)
	check(p.t, os.WriteFile(p.last.Root+aliceKeys, []byte(strings.Replace(text, old, with, 1)), 0o600))
}

func (p *pods) want(keys string) {
	p.t.Helper()
	if got := strings.ReplaceAll(comments(p.t, p.last.Root)+", ", "alice@soperator-internal, ", ""); strings.TrimSuffix(got, ", ") != keys {
		p.t.Errorf("got the keys %q, want %q", got, keys)
	}
}

func TestAKeyThatIsDroppedWhileNoPodRunsGoes(t *testing.T) {
	p, a, b, own := &pods{t: t}, newKey(t, "a"), newKey(t, "b"), newKey(t, "own")
	p.restart(a, b)
	appendTo(t, p.last.Root+aliceKeys, own.String()+"\n")
	wantSteps(t, p.restart(b), "create alice, remove-key alice")
	narrowed, err := keys.Parse([]byte("no-pty " + b.String()))
	check(t, err)
	p.restart(narrowed[0])
	p.want("own, no-pty b")
	p.restart()
	p.want("own")
}

func TestADeletedLineOfKeysRevokesInAFreshPod(t *testing.T) {
	p := &pods{t: t}
	p.restart(newKey(t, "a"))
	appendTo(t, p.last.Root+aliceKeys, newKey(t, "own").String()+"\n")
	p.apply(p.fresh(), "", strings.Replace(alice(), ", ssh_keys: []", "", 1))
	p.want("own")
}

func TestAKeyThatTheUserHadFirstGoesWhenTheFileDropsIt(t *testing.T) {
	for _, restarts := range []bool{true, false} {
		p, had := &pods{t: t}, newKey(t, "had")
		p.restart()
		appendTo(t, p.last.Root+aliceKeys, had.String()+"\n"+newKey(t, "own").String()+"\n")
		for _, file := range []string{alice(had), alice()} {
			m := p.last
			if restarts {
				m = p.fresh()
			}
			p.apply(m, "", file)
		}
		p.want("own")
	}
}

func TestASourceTakesOverTheRecordOfItsFormerName(t *testing.T) {
	p, a, b := &pods{t: t}, newKey(t, "a"), newKey(t, "b")
	p.apply(p.fresh(), "old", alice(a, b))
	m := p.fresh()
	check(t, os.Rename(p.last.Root+"/home", m.Root+"/home"))
	p.last = m
	wantSteps(t, apply(t, m, ApplyOptions{FormerSource: "old"}, alice(b)), "create alice, remove-key alice")
	if text := read(t, m.Root, aliceKeys); strings.Contains(text, ":old:") || !strings.HasSuffix(text, record(b)) {
		t.Errorf("got\n%s", text)
	}
	p.restart()
	p.want("")
}

func TestAReplicaTakesBackWhatAnotherGranted(t *testing.T) {
	p, a, b := &pods{t: t}, newKey(t, "a"), newKey(t, "b")
	one, two := p.fresh(), p.fresh()
	p.apply(one, "", alice(a))
	p.apply(two, "", alice(a))
	p.apply(one, "", alice(a, b))
	wantSteps(t, p.apply(two, "", alice(a, b)), "")
	p.restart(a)
	p.want("a")
	p.apply(one, "", alice(a, b))
	p.apply(two, "", alice())
	p.want("")
}

func TestAKeyOfTwoSourcesStaysUntilBothDropIt(t *testing.T) {
	p, a, b, both := &pods{t: t}, newKey(t, "a"), newKey(t, "b"), newKey(t, "both")
	p.apply(p.fresh(), "two", alice(b))
	p.apply(p.fresh(), "one", alice(a, both))
	p.apply(p.fresh(), "two", alice(b, both))
	contains(t, fmt.Sprint(p.apply(p.fresh(), "one", alice()).Warnings), `which the source "two" grants too`)
	p.want("b, both")
	p.apply(p.fresh(), "two", alice(b))
	p.want("b")
}

func TestAFormerSourceHoldsNoKey(t *testing.T) {
	p, a, b := &pods{t: t}, newKey(t, "a"), newKey(t, "b")
	m := p.fresh()
	p.apply(m, "old", alice(a, b))
	p.apply(m, "old", homeless("other"))
	apply(t, m, ApplyOptions{Source: "new", Adopt: true}, "- {name: alice}")
	p.apply(m, "new", alice(b))
	p.want("b")
	p.apply(p.fresh(), "new", alice())
	p.want("")
}

func TestAMovedHomeHasTheRecord(t *testing.T) {
	p, a := &pods{t: t}, newKey(t, "a")
	p.restart(a)
	p.apply(p.last, "", "- {name: alice, home: /home/moved}")
	p.apply(p.fresh(), "", strings.Replace(alice(), "}", ", home: /home/moved}", 1))
	p.want("")
}

func TestAHomeWithoutARecordGetsOne(t *testing.T) {
	for _, ledgerLasts := range []bool{true, false} {
		p, a, own := &pods{t: t}, newKey(t, "a"), newKey(t, "own")
		p.restart(a)
		p.edit(record(a), own.String()+"\n")
		if ledgerLasts {
			wantSteps(t, p.apply(p.last, "", alice(a)), "")
		} else {
			p.restart(a)
		}
		p.restart()
		p.want("own")
	}
}

func TestAnEditedRecordCostsNoKeyOfTheUsers(t *testing.T) {
	a, own := newKey(t, "a"), newKey(t, "own")
	ours, claimsOwn := record(a), record(own)
	for _, edited := range []string{
		strings.Replace(ours, "\n", " \r\n", 1),
		strings.Replace(ours, "\n", ",,\x1b[2J:../x\n", 1),
		ours + claimsOwn,
		strings.Replace(claimsOwn, "alice", "bob", 1) + ours,
		strings.Replace(claimsOwn, "keys 1", "keys 2", 1) + ours,
	} {
		p := &pods{t: t}
		p.restart(a)
		p.edit(ours, edited+own.String()+"\n")
		p.restart()
		p.want("own")
	}
}

func TestAFullQuotaOnlyDelaysTheRecord(t *testing.T) {
	p, a := &pods{t: t}, newKey(t, "a")
	p.restart(a)
	p.edit(record(a), "")
	full := p.last
	full.fault = fullAt("/.ssh")
	result, err := full.Apply(t.Context(), teamOf(t, alice(a)), ApplyOptions{})
	if check(t, err); full.Unfinished() {
		t.Error("the record waits in the journal")
	}
	contains(t, fmt.Sprint(result.Warnings), "has no record", "quota")
	p.apply(p.last, "", alice(a))
	p.restart()
	p.want("")
}

func TestAnUnusableKeyFileKeepsNobodyOutOfTheNextPod(t *testing.T) {
	p := &pods{t: t}
	p.restart(newKey(t, "a"))
	file := p.last.Root + aliceKeys
	check(t, errors.Join(os.Rename(file, file+".real"), syscall.Mkfifo(file, 0o600)))
	result := p.apply(p.fresh(), "", alice()+homeless("b"))
	wantSteps(t, result, "create b, create alice")
	contains(t, fmt.Sprint(result.Warnings), "the keys of 'alice' are left as they are")
	file = p.last.Root + aliceKeys
	check(t, errors.Join(os.Remove(file), os.Rename(file+".real", file)))
	wantSteps(t, p.apply(p.last, "", alice()+homeless("b")), "remove-key alice")
}

func TestAFileWithoutUsersWarnsOnlyIfItSparesSomebody(t *testing.T) {
	m, prune := Manager{Root: teamRoot(t, nil)}, ApplyOptions{Prune: true}
	warnings := func() string { return strings.Join(apply(t, m, prune, "# nobody yet\n").Warnings, "") }
	apply(t, m, ApplyOptions{Source: "other"}, homeless("theirs"))
	quiet := warnings()
	apply(t, m, prune, homeless("a"))
	contains(t, warnings(), "the file lists no users")
	_, err := m.Lock(t.Context(), "a")
	if check(t, err); quiet+warnings() != "" {
		t.Errorf("got %q and %q", quiet, warnings())
	}
}
