package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
)

func TestWhichKey(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/slurm.jwks", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	daemon := &status.Status{Key: status.Key{File: "/theirs", Waiting: true}}
	for i, c := range []struct {
		n                   node
		want                slurmauth.KeyFile
		candidate, rotating bool
	}{
		{node{Options: Options{daemon: daemon}}, slurmauth.KeyFile{Path: "/theirs"}, false, true},
		{node{Options: Options{daemon: daemon, SlurmKey: "/theirs"}}, slurmauth.KeyFile{Path: "/theirs"}, false, true},
		{node{Options: Options{daemon: daemon, SlurmKey: "new", Env: []string{"SLURM_SACK_JWKS=set"}}}, slurmauth.KeyFile{Path: "new"}, true, false},
		{node{Options: Options{Env: []string{"SLURM_CONF=" + dir + "/slurm.conf"}}}, slurmauth.KeyFile{Path: dir + "/slurm.jwks", JWKS: true}, false, false},
		{node{Options: Options{Env: []string{"SLURM_CONF=/nowhere/slurm.conf"}}}, slurmauth.KeyIn(slurmauth.ConfDir), false, false},
	} {
		if c.n.findKey(); c.n.keyFile != c.want || c.n.keyIsCandidate != c.candidate || c.n.rotating() != c.rotating {
			t.Errorf("row %d: got %+v, candidate %t, rotating %t", i, c.n.keyFile, c.n.keyIsCandidate, c.n.rotating())
		}
	}
}

func TestAuthFromSlurmConf(t *testing.T) {
	for conf, want := range map[string]string{
		"AuthType=auth/slurm":                      "",
		"AuthType=slurm":                           "",
		"ClusterName=a":                            slurmauth.MungeSocket,
		"AuthType=munge\nAuthInfo=ttl=30":          slurmauth.MungeSocket,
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
		if socket := mungeSocket(text); socket == "" || socket != slurmauth.MungeSocket && !strings.Contains(text, socket) {
			t.Errorf("%q gave the socket %q", text, socket)
		}
	})
}
