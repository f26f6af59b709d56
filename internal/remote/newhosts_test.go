package remote

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sagent/internal/hint"
	"sagent/internal/sshconfig"
)

func TestNewHosts(t *testing.T) {
	const key = " ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB\n"
	home := t.TempDir()
	for name, text := range map[string]string{
		"known": "known" + key + "127.0.0.2" + key + "@cert-authority signed" + key + "@revoked *" + key + "damaged ssh-ed25519 AAAA\n",
		"config": `UserKnownHostsFile ~/known
GlobalKnownHostsFile none
Host strict
StrictHostKeyChecking yes
Host lax
StrictHostKeyChecking accept-new
Host batch
BatchMode yes
Host proxied
ProxyJump hop
Host directory
KnownHostsCommand /bin/true
`,
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	client, err := New(sshconfig.Local{User: "alice", Home: home}, Options{
		ConfigFile: filepath.Join(home, "config"),
		Address: func(_ context.Context, host string) string {
			return map[bool]string{false: "127.0.0.1", true: "127.0.0.2"}[host == "by-address"]
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	client.resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }}
	got := client.NewHosts(t.Context(), strings.Fields("new known by-address signed damaged strict lax batch proxied directory bob@other"), 3)
	if want := []string{"new", "proxied", "bob@other"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARefusalNamesTheKeyToAuthorize(t *testing.T) {
	for _, c := range []struct {
		kind string
		uid  int
	}{{"ed25519", 0}, {"ecdsa", 2001}, {"rsa", 2001}} {
		path := filepath.Join(t.TempDir(), "key")
		if err := exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-N", "", "-C", "", "-t", c.kind, "-f", path).Run(); err != nil {
			t.Fatal(err)
		}
		public, err := os.ReadFile(path + ".pub")
		if err != nil {
			t.Fatal(err)
		}
		want := strings.TrimSpace(string(public))
		if c.kind == "rsa" {
			want = "`ssh-keygen -y -f " + path + "` prints"
		}
		client, err := New(sshconfig.Local{User: "alice", UID: c.uid}, Options{ConfigFile: "none", ConfigLines: []string{"IdentityFile=" + path}})
		if err != nil {
			t.Fatal(err)
		}
		got := hint.Of(client.loginFor(client.config.For("w")).refused())
		if !strings.HasSuffix(got, want) || strings.Contains(got, "workerSsh.keyRef") != (c.uid == 0) {
			t.Errorf("%s: the hint is %q, want it to end in %q", c.kind, got, want)
		}
	}
}
