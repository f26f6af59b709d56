package limits

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sagent/agent/internal/lifecycle"
)

const mib = 1 << 20

func writeFiles(t *testing.T, dir string, files ...string) {
	t.Helper()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func meminfo(available, swap int) string {
	return fmt.Sprintf("MemTotal: %d kB\nMemAvailable: %d kB\nSwapFree: %d kB\n", 64<<20, available<<10, swap<<10)
}

func TestTightestMemory(t *testing.T) {
	limited := []string{"memory.max", fmt.Sprint(2000 * mib), "memory.current", fmt.Sprint(1900 * mib), swapFile, "0"}
	for _, c := range []struct {
		name, meminfo string
		files         []string
		want          memory
	}{
		{"no limit", meminfo(5000, 0), []string{"memory.max", "max"}, memory{"the node", 5000 * mib, 1024 * mib}},
		{"a limit", meminfo(5000, 0), limited, memory{"the pod", 100 * mib, 200 * mib}},
		{"a node that is fuller", meminfo(500, 0), limited, memory{"the node", 500 * mib, 1024 * mib}},
		{"the page cache", meminfo(5000, 0), append([]string{"memory.stat", fmt.Sprintf("shmem 7\ninactive_file %d\n", 1000*mib)}, limited...), memory{"the pod", 1100 * mib, 200 * mib}},
		{"swap that the pod may not use", meminfo(5000, 900), limited, memory{"the pod", 100 * mib, 200 * mib}},
		{"swap that it may", meminfo(5000, 900), append(limited[:4:4], swapFile, fmt.Sprint(300*mib)), memory{"the pod", 400 * mib, 200 * mib}},
	} {
		dir := t.TempDir()
		writeFiles(t, dir, c.files...)
		if got := tightestMemory(dir, c.meminfo); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestEarlyOOMKillsOnlyALargeProcessOfAPerson(t *testing.T) {
	for _, c := range []struct {
		name                string
		available, uid, mib int
		kills               int64
	}{
		{"the cause", 900, 1000, 600, 1},
		{"room to spare", 1100, 1000, 600, 0},
		{"a small process", 900, 1000, 500, 0},
		{"root's", 900, 0, 600, 0},
	} {
		victim := exec.CommandContext(t.Context(), "sleep", "60")
		if err := victim.Start(); err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		writeFiles(t, dir, "meminfo", meminfo(c.available, 0), fmt.Sprint(victim.Process.Pid, "/status"),
			fmt.Sprintf("Name:\tpython\nUid:\t%d\t%[1]d\t%[1]d\t%[1]d\nRssAnon:\t%d kB\n", c.uid, c.mib<<10))
		e := &EarlyOOM{Deps: lifecycle.Deps{Log: slog.New(slog.DiscardHandler)}, IsPerson: func(uid int) bool { return uid >= 1000 }}
		e.killIfShort(dir, dir)
		_ = victim.Process.Signal(os.Interrupt)
		if err := victim.Wait(); e.kills.Load() != c.kills || (err.Error() == "signal: killed") != (c.kills == 1) {
			t.Errorf("%s: %d kills, and the process ended with %v", c.name, e.kills.Load(), err)
		}
	}
}

func TestEarlyOOMTurnsTheGroupKillOffWhereItMay(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, oomGroupFile, "1")
	new(EarlyOOM).check(dir)
	if got := read(dir, oomGroupFile); got != "0" {
		t.Errorf("it is %q", got)
	}
}
