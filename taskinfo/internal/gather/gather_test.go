package gather

import (
	"os"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"sagent/internal/sysroot"
)

func TestTitles(t *testing.T) {
	for cmdline, want := range map[string]title{
		"slurmstepd: [8.0]\x00\x00":      {"8", "0", ""},
		"slurmstepd: [8.0+1]":            {"8", "0", "1"},
		"slurmstepd: [8.batch]":          {"8", "batch", ""},
		"slurmstepd: [8.extern stepmgr]": {"8", "extern", ""},
		"slurmstepd: [8:namespace]":      {},
		"/usr/sbin/slurmstepd\x00":       {},
	} {
		if got := parseTitle(cmdline); got != want {
			t.Errorf("%q gave %+v, want %+v", cmdline, got, want)
		}
	}
}

func TestCgroupConf(t *testing.T) {
	for conf, want := range map[string]bool{
		"ConstrainDevices=yes\n":                        true,
		"\ufeffconstraindevices = \"True\" # GPUs\r\n":  true,
		"ConstrainCores=yes ConstrainDevices=yes\n":     true,
		"ConstrainDevices=yes ConstrainCores=no\n":      true,
		"ConstrainDevices=no\nConstrainDevices=yes\n":   true,
		"ConstrainDevices=yes\nConstrainDevices=no\n":   false,
		"#ConstrainDevices=yes\nConstrainCores=yes\n":   false,
		"Include /etc/slurm/site.conf\n":                true,
		"Include /etc/slurm/a.conf\nConstrainDevices=0": false,
	} {
		if got := constrainsDevices(conf); got != want {
			t.Errorf("%q gave %t", conf, got)
		}
	}
}

const sampleStat = "7 (a) (b c) Z 3 7 7 0 -1 4194304 80 0 0 0 250 50 9 9 20 0 1 0 4711 0 0\n"

func TestStat(t *testing.T) {
	if got, ok := parseStat(sampleStat); !ok || got != (stat{"a) (b c", true, 3, 3, 4711}) {
		t.Errorf("got %+v, %t", got, ok)
	}
	self, err := procfs.NewProc(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	want, err := self.Stat()
	got, ok := parseStat(sysroot.Open("/").Read("proc/self/stat"))
	if err != nil || !ok || got.zombie || got.command != want.Comm || got.parentPID != want.PPID || got.started != want.Starttime || got.cpuSeconds < want.CPUTime() {
		t.Errorf("got %+v, and procfs %+v, %v", got, want, err)
	}
}

// FuzzProcessFiles gives any text to what reads a running job's files.
func FuzzProcessFiles(f *testing.F) {
	for _, seed := range []string{sampleStat, "slurmstepd: [8.0+1]", "ConstrainDevices = yes", "A=1\x00A=2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, _ := parseStat(text)
		id := parseTitle(text)
		for _, part := range []string{s.command, id.job, id.step, id.part, parseEnvironment(text).value("A")} {
			if !strings.Contains(text, part) {
				t.Errorf("%q was made up from %q", part, text)
			}
		}
		if constrainsDevices(text + "\n\nConstrainDevices=no\n") {
			t.Errorf("the last line did not count after %q", text)
		}
	})
}
