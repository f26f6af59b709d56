package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sagent/agent"
	"sagent/agent/internal/sackd"
)

func TestWhichKey(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/slurm.jwks", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	daemon := &agent.Status{Key: agent.KeyStatus{File: "/theirs", Waiting: true}}
	for i, c := range []struct {
		n                 node
		want              sackd.KeyFile
		onTrial, rotating bool
	}{
		{node{daemon: daemon}, sackd.KeyFile{Path: "/theirs"}, false, true},
		{node{daemon: daemon, Options: Options{SlurmKey: "/theirs"}}, sackd.KeyFile{Path: "/theirs"}, false, true},
		{node{daemon: daemon, Options: Options{SlurmKey: "new", Env: []string{"SLURM_SACK_JWKS=set"}}}, sackd.KeyFile{Path: "new"}, true, false},
		{node{Options: Options{Env: []string{"SLURM_CONF=" + dir + "/slurm.conf"}}}, sackd.KeyFile{Path: dir + "/slurm.jwks", JWKS: true}, false, false},
		{node{Options: Options{Env: []string{"SLURM_CONF=/nowhere/slurm.conf"}}}, sackd.KeyIn(sackd.ConfDir), false, false},
	} {
		if c.n.findKey(); c.n.keyFile != c.want || c.n.keyOnTrial != c.onTrial || c.n.rotating() != c.rotating {
			t.Errorf("row %d: got %+v, on trial %t, rotating %t", i, c.n.keyFile, c.n.keyOnTrial, c.n.rotating())
		}
	}
}

func TestAuthFromSlurmConf(t *testing.T) {
	for conf, want := range map[string]string{
		"AuthType=auth/slurm":                      "",
		"AuthType=slurm":                           "",
		"ClusterName=a":                            sackd.MungeSocket,
		"AuthType=munge\nAuthInfo=ttl=30":          sackd.MungeSocket,
		"AuthInfo=ttl=30,socket=/var/munge.socket": "/var/munge.socket",
		"AuthInfo=/var/munge.socket":               "/var/munge.socket",
	} {
		path := filepath.Join(t.TempDir(), "slurm.conf")
		if err := os.WriteFile(path, []byte(conf), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("SLURM_CONF", path)
		var n node
		if n.findConf(); n.munge != (want != "") || n.munge && n.mungeSocket() != want {
			t.Errorf("%q gave MUNGE %t at %s", conf, n.munge, n.mungeSocket())
		}
	}
}

// FuzzSettings gives any text to what reads the values of slurm.conf.
func FuzzSettings(f *testing.F) {
	f.Add("60001-60020")
	f.Add("ttl=30,socket=/a")
	f.Fuzz(func(t *testing.T, text string) {
		if r := parsePorts(text); r.last < r.first {
			t.Errorf("%q gave %v", text, r)
		}
		if socket := mungeSocket(text); socket == "" || socket != sackd.MungeSocket && !strings.Contains(text, socket) {
			t.Errorf("%q gave the socket %q", text, socket)
		}
	})
}
