package jail

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/agent/internal/jailfs"
	"sagent/agent/jail/internal/treecopy"
	"sagent/internal/proptest"
)

func TestASecondPopulateWaitsItsTurn(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	if err := errors.Join(os.Mkdir(from+"/usr", 0o755), os.Mkdir(from+"/dev", 0o755)); err != nil {
		t.Fatal(err)
	}
	first := &population{PopulateOptions: PopulateOptions{From: from, To: to, Progress: func(string) {}}}
	lock, err := first.lockVolume(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// The first has copied dev and usr, which is all that shows of an old filled jail.
	if _, err := first.copy(t.Context(), filling); err != nil {
		t.Fatal(err)
	}
	second, err := Populate(t.Context(), PopulateOptions{From: from, To: to, Progress: func(line string) {
		if marked, _ := jailfs.Filled(to); marked || !strings.HasPrefix(line, "Waiting for another") {
			t.Errorf("said %q; the marker is there: %t", line, marked)
		}
		if err := errors.Join(first.finish(""), lock.Close()); err != nil {
			t.Error(err)
		}
	}})
	if marked, _ := jailfs.Filled(to); err != nil || !marked || !strings.HasSuffix(second.Summary, "is already filled.") {
		t.Errorf("got %+v, %v", second, err)
	}
}

func TestPopulateWaitsForTheVolume(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "volume")
	if err := os.Mkdir(from+"/usr", 0o755); err != nil {
		t.Fatal(err)
	}
	_, err := Populate(t.Context(), PopulateOptions{From: from, To: to, Wait: 1 << 40, Progress: func(line string) {
		if strings.HasSuffix(line, "does not exist.") {
			_ = os.Mkdir(to, 0o700)
		}
	}})
	if marked, _ := jailfs.Filled(to); err != nil || !marked {
		t.Errorf("the jail is not filled: %v", err)
	}
}

func TestProgressLine(t *testing.T) {
	var done, total treecopy.Tally
	done.Entries.Store(5)
	done.Bytes.Store(3 << 19)
	total.Entries.Store(9)
	total.Bytes.Store(5 << 29)
	got := []string{progressLine(&done, nil), progressLine(&done, &total)}
	if want := []string{"5 files, 1.5 MiB so far.", "5 of 9 files, 1.5 MiB of 2.5 GiB."}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestJournalsReadBack(t *testing.T) {
	word := rapid.StringMatching(`[a-z /"\\é]{1,8}`)
	proptest.Check(t, func(t *rapid.T) {
		want := journal{journalFormat, rapid.SampledFrom([]copyKind{"", filling, refreshing}).Draw(t, "kind"), rapid.SliceOfN(word, 1, 3).Draw(t, "adding"), word.Draw(t, "image")}
		text, _ := json.Marshal(want)
		if got, err := parseJournal(text, ""); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gave %v, %v", text, got, err)
		}
		if _, err := parseJournal(text[:rapid.IntRange(0, len(text)-1).Draw(t, "cut")], ""); err == nil {
			t.Fatal("a journal that was cut short passed")
		}
	})
}

func FuzzJournal(f *testing.F) {
	f.Add(`{"format":1,"unfinished":"fill","adding":["home"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if j, err := parseJournal([]byte(text), ""); err == nil && j.Format != journalFormat {
			t.Errorf("format %d passed", j.Format)
		}
	})
}

func TestOnlyUnusualMountsAreToldOf(t *testing.T) {
	p := &population{PopulateOptions: PopulateOptions{From: "/", To: "/mnt/jail"}}
	got := p.unusualMounts([]string{"dev", "devices", "etc/hosts", "etc/slurm", "mnt/jail", "proc", "run/secrets/kubernetes.io/serviceaccount"})
	if !slices.Equal(got, []string{"devices", "etc/slurm"}) {
		t.Errorf("got %q", got)
	}
}
