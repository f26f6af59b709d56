package slurmuser

import (
	"fmt"
	"os"
	"testing"

	"sagent/agent/internal/componenttest"
)

func rootWith(t *testing.T, passwd string) string {
	root := t.TempDir()
	componenttest.Check(t, os.Mkdir(root+"/etc", 0o755), os.WriteFile(root+"/etc/passwd", []byte(passwd), 0o644),
		os.WriteFile(root+"/etc/group", []byte("slurm:x:64030:\n"), 0o644), os.WriteFile(root+"/etc/shadow", nil, 0o600))
	return root
}

const debian = "slurm:x:64030:64030::/nonexistent:/usr/sbin/nologin\n"

func TestWhichUIDSackdGets(t *testing.T) {
	for name, c := range map[string]struct {
		passwd  string
		given   *int
		jailUID int
		want    string
	}{
		"the image's":             {debian, nil, -1, "slurm 64030"},
		"the admin's":             {debian, new(401), 500, "slurm 401"},
		"the jail's":              {debian, nil, 500, "slurm 500"},
		"root":                    {debian, new(0), -1, "root 0"},
		"made for the admin's":    {"", new(401), -1, "slurm 401"},
		"none, and none is given": {"", nil, -1, "the Slurm user slurm is not in /etc/passwd"},
	} {
		a := New(componenttest.Deps("KUBERNETES_SERVICE_HOST=x"), Settings{Name: DefaultName, UID: c.given}, func() int { return c.jailUID })
		a.root = rootWith(t, c.passwd)
		err := a.Run(t.Context(), nil)
		if got := fmt.Sprint(a.User().Name, " ", a.User().UID); got != c.want && fmt.Sprint(err) != c.want || a.IsPerson(a.User().UID) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestOnlyTheAdminChangesAJailsAccount(t *testing.T) {
	for want, given := range map[string]*int{"64030 false <nil>": nil, "401 true <nil>": new(401), "0 false <nil>": new(0)} {
		if got := fmt.Sprintln(Settings{Name: DefaultName, UID: given}.InJail(rootWith(t, debian))); got != want+"\n" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
