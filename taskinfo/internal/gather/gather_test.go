package gather

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"sagent/internal/gpu"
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
	if got, ok := parseStat(sampleStat); !ok || got != (stat{"a) (b c", true, false, 3, 3, 4711}) {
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

func TestSlurmsGPUNumbers(t *testing.T) {
	// The first GPU on the bus is /dev/nvidia2, and the pod lacks /dev/nvidia0.
	devices := []gpu.Device{{Minor: 2}, {Minor: 3}, {Minor: 0}, {Minor: 1}}
	for _, c := range []struct{ conf, list, want string }{
		{"Name=gpu File=/dev/nvidia[1-3]\n", "0", "dev/nvidia1"},
		{"AutoDetect=nvidia\n", "0,2", "dev/nvidia1 dev/nvidia3"},
		{"\ufeffautodetect = NVML\r\n", "0", "dev/nvidia2"},
		{"AutoDetect=nvml\nNodeName=w-[0-3] AutoDetect=off Name=gpu File=/dev/nvidia[1-3]\n", "0", "dev/nvidia1"},
		{"NodeName=other Name=gpu File=/dev/nvidia1 Links=-1\n", "0", "dev/nvidia1"},
		{"NodeName=w-1 Name=gpu File=/dev/nvidia2 \\\n Links=-1,1,1\n", "0", "dev/nvidia2"},
		{"Include other.conf\n", "0", "not known"},
		{"", "0", "not known"},
		{"", "0,1,2", "dev/nvidia1 dev/nvidia2 dev/nvidia3"},
	} {
		root := t.TempDir()
		err := os.Mkdir(root+"/dev", 0o755)
		for _, name := range []string{"nvidia1", "nvidia2", "nvidia3"} {
			err = errors.Join(err, os.WriteFile(root+"/dev/"+name, nil, 0o644))
		}
		if c.conf != "" {
			err = errors.Join(err, os.WriteFile(root+"/gres.conf", []byte(c.conf), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
		p := process{tree: sysroot.Open(root), env: parseEnvironment("SLURMD_NODENAME=w-1\x00SLURM_CONF=" + root + "/slurm.conf")}
		files, _, known := p.numbered(devices, c.list)
		if !known {
			files = []string{"not known"}
		}
		if got := strings.Join(files, " "); got != c.want {
			t.Errorf("%q with %q gave %s, want %s", c.list, c.conf, got, c.want)
		}
	}
}
