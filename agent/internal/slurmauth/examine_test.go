package slurmauth

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestConfNamesItsControllers(t *testing.T) {
	host := rapid.StringMatching(`[a-z][a-z0-9.-]{0,8}`)
	proptest.Check(t, func(t *rapid.T) {
		var want []Address
		text := "#SlurmctldHost=old\nSlurmctldPort=7817-7820\n"
		for _, h := range rapid.SliceOfN(host, 1, 3).Draw(t, "hosts") {
			want = append(want, Address{h, 7817})
			text += fmt.Sprintf(rapid.SampledFrom([]string{"SlurmctldHost=%s\n", " slurmctldhost = name(%s) # why\r\n"}).Draw(t, "form"), h)
		}
		if got := (Conf{{Content: []byte(text)}}).Controllers(); !slices.Equal(got, want) {
			t.Fatalf("%q gave %v", text, got)
		}
	})
}

func TestOlderSettingsAndScripts(t *testing.T) {
	c := Conf{{Content: []byte("ControlMachine=a ControlAddr=10.0.0.1\nBackupController=b")}, {Executable: true, Content: []byte("SlurmctldPort=1\n")}}
	if got := c.Controllers(); !slices.Equal(got, []Address{{"10.0.0.1", defaultPort}, {"b", defaultPort}}) {
		t.Errorf("got %v", got)
	}
}

func TestReadConfFollowsIncludesEvenInACircle(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/slurm.conf", []byte("ClusterName=More\ninclude gone.conf\nInclude %c.conf# why\n"), 0o644),
		os.WriteFile(dir+"/more.conf", []byte("AuthType=auth/slurm\ninclude "+dir+"/slurm.conf\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	if got := ReadConf(dir + "/slurm.conf").Value("AuthType"); got != "auth/slurm" {
		t.Errorf("got %q", got)
	}
}

func FuzzConfControllers(f *testing.F) {
	f.Add("SlurmctldHost=a(10.0.0.1),b\nSlurmctldPort=1-2\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, a := range (Conf{{Content: []byte(text)}}).Controllers() {
			if a.Host == "" || a.Port == 0 {
				t.Errorf("got %v", a)
			}
		}
	})
}
