package accounts

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"sagent/internal/proptest"

	"sagent/userctl/internal/disk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns the files of a new root, and the path of its /etc.
func open(t *testing.T, contents map[string]string) (*Files, string) {
	t.Helper()
	etc := filepath.Join(t.TempDir(), "etc")
	check(t, errors.Join(os.Mkdir(etc, 0o755), os.WriteFile(etc+"/passwd", nil, 0o644), os.WriteFile(etc+"/group", nil, 0o644)))
	for name, text := range contents {
		check(t, os.WriteFile(filepath.Join(etc, name), []byte(text), 0o644))
	}
	root, err := disk.Open(filepath.Dir(etc), nil)
	check(t, err)
	defer root.Close()
	files, err := Read(root, true)
	check(t, err)
	t.Cleanup(files.Close)
	return files, etc
}

func TestALiveLockIsNotBrokenAndALeftOneDoesNotBlockForEver(t *testing.T) {
	// Neither a process that lives here nor one that does not says anything about another pod.
	files, etc := open(t, map[string]string{"passwd.lock": "1\x00", "group.lock": "4194303\x00"})
	locks := files.LinkLocks()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err := locks.Take(ctx)
	check(t, locks.Release())
	if text, _ := os.ReadFile(etc + "/group.lock"); !errors.Is(err, context.DeadlineExceeded) || string(text) != "4194303\x00" {
		t.Fatalf("got %v, and the lock holds %q", err, text)
	}
	locks.staleAfter = 100 * time.Millisecond
	began := time.Now()
	if err := locks.Take(t.Context()); err != nil || time.Since(began) < locks.staleAfter {
		t.Fatalf("got %v after %s", err, time.Since(began))
	}
	// Those were not released, as after kill -9. Our own need no wait, and nor does a very old one.
	check(t, errors.Join(os.Remove(etc+"/group.lock"), os.WriteFile(etc+"/group.lock", nil, 0o600),
		os.Chtimes(etc+"/group.lock", time.Time{}, time.Now().Add(-time.Hour))))
	locks.staleAfter = time.Hour
	check(t, errors.Join(locks.Take(t.Context()), locks.Release()))
	if left, _ := os.ReadDir(etc); len(left) != 2 {
		t.Errorf("left %v", left)
	}
}

func TestEveryCutOfAnOverwriteIsRepaired(t *testing.T) {
	const old = "root:x:0:0::/:\nbob:x:1000:1000:Bob:/:\neve:x:1001:1001::/:\n"
	for _, next := range []string{old + "new:x:1002:1002::/:\n", "root:x:0:0::/:\neve:x:1001:1001::/:\n"} {
		full := string(padded([]byte(next), len(old)))
		for cut := 0; cut <= len(full); cut += 5 {
			torn := full[:cut] + old[min(cut, len(old)):]
			files, etc := open(t, map[string]string{"passwd": torn, "passwd-": old, disk.Staged("passwd"): next})
			check(t, files.RepairTorn())
			if got, _ := os.ReadFile(etc + "/passwd"); string(got) != old && string(got) != next {
				t.Fatalf("%q became %q", torn, got)
			}
		}
	}
}

func TestAnothersChangeIsNotTakenForATornOne(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-c]{1,3}:x\n`), 2, 6, rapid.ID).Draw(t, "lines")
		var old []byte
		for _, line := range lines {
			old = append(old, line...)
		}
		next := slices.Concat(old, []byte("ours:x\n"))
		if isTorn(slices.Concat(old, []byte("theirs:x\n")), old, next) || isTorn(old[:len(lines[0])], old, next) {
			t.Fatalf("%q would be put back", old)
		}
	})
}

func TestALaterLedgerIsRefused(t *testing.T) {
	if files, _ := open(t, map[string]string{ledgerName: "# sagent-users 2\n"}); files.CheckLedger() == nil {
		t.Error("it was accepted")
	}
}

func TestAReaderHoldsUpNoWriterAndLetsNoSecondOneIn(t *testing.T) {
	_, etc := open(t, map[string]string{"shadow": ""})
	reader, err := os.Open(etc + "/passwd")
	check(t, err)
	defer reader.Close()
	check(t, unix.FcntlFlock(reader.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}))
	root, err := disk.Open(filepath.Dir(etc), nil)
	check(t, err)
	defer root.Close()
	first, err := TakeLock(t.Context(), root, func() bool { return false })
	check(t, err)
	defer first.Release()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := TakeLock(ctx, root, func() bool { return false }); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
