package sshd

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/internal/sshconfig"
)

func TestEveryChrootLeadsIntoTheJail(t *testing.T) {
	s := sourceWith(t, map[string]string{
		"sshd_config": "Include more\nSubsystem sftp /usr/lib/openssh/sftp-server -l INFO\nMatch User a\n\tchrootdirectory=NONE\nMatch User b\nChrootDirectory /sftp/%u\nBad line\n",
		"more":        "ChrootDirectory \"/my jail/\"\nMatch User c\nChrootDirectory /mnt/jail/srv\n",
	}).InJail("/my jail", "/lent")
	config, err := s.Read()
	check(t, err)
	dir := t.TempDir()
	check(t, config.Stage(dir))
	for name, want := range map[string]string{
		"sshd_config": "Include \"D/part001\"\nSubsystem sftp /lent -l INFO\nChrootDirectory /..\nMatch User a\nChrootDirectory \"/..\"\nMatch User b\nChrootDirectory \"/../sftp/%u\"\nBad line\n",
		"part001":     "ChrootDirectory \"/..\"\nMatch User c\nChrootDirectory \"/../srv\"\n",
	} {
		if got, _ := os.ReadFile(dir + "/" + name); strings.ReplaceAll(string(got), dir, "D") != want {
			t.Errorf("%s is\n%s\nwant\n%s", name, got, want)
		}
	}
	if got := config.Explain(dir, dir+"/sshd_config: line 8: Bad"); !strings.HasSuffix(got, "sshd_config line 7: Bad") {
		t.Errorf("the complaint is %q", got)
	}
}

func TestChrootInTheArguments(t *testing.T) {
	got := NewSource("", "", []string{"-o", "ChrootDirectory none", "-4oChrootDirectory=/mnt/jail", "-o", "Port 1"}).InJail("/j", "").args
	if want := []string{"-o", `ChrootDirectory "/.."`, `-4oChrootDirectory "/.."`, "-o", "Port 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNoChrootClimbsOut(t *testing.T) {
	j := confinement{dirs: []string{"/j"}}
	proptest.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`(/|\.\.|j|%h| |"|\\){1,8}`).Draw(t, "value")
		_, values := sshconfig.SplitLine(j.rewrite("ChrootDirectory " + sshconfig.Quote(value)))
		if rest, ok := strings.CutPrefix(values[0], jailTop); !ok || (rest != "" && rest != path.Clean("/"+rest)) {
			t.Fatalf("%q became %q", value, values)
		}
	})
}

func FuzzRewriteForJail(f *testing.F) {
	f.Add(`chrootdirectory = "/j/../a b"`)
	f.Add("Subsystem sftp /usr/lib/sftp-server -l INFO")
	j := confinement{dirs: []string{"/j"}, sftpServer: "/lent"}
	f.Fuzz(func(t *testing.T, line string) {
		if keyword, values := sshconfig.SplitLine(j.rewrite(line)); keyword == "chrootdirectory" && len(values) == 1 {
			if rest, ok := strings.CutPrefix(values[0], jailTop); !ok || (rest != "" && rest != path.Clean("/"+rest)) {
				t.Errorf("it became %q", values)
			}
		}
	})
}
