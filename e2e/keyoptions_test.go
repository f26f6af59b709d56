//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"sagent/e2e/lab"
)

// TestKeyOptions holds the verdicts that the key reader is tested with against a real sshd.
func TestKeyOptions(t *testing.T) {
	c := newCluster(t)
	list, err := os.ReadFile("../sshd/keys/testdata/options.txt")
	check(t, err)
	c.file("options", string(list))
	c.laptop.sh(`grep -v '^#' /cluster/options >/shared/options; ssh-keygen -q -N '' -t ed25519 -f /shared/key`)
	server := c.adopt(c.Start(t.Context(), lab.Spec{Name: "server", Flags: []string{"--cap-add", "SYS_CHROOT,AUDIT_WRITE"}, Command: []string{
		"/lab/sshd.sh", "-o", "PerSourcePenalties=no", "-o", "AuthorizedKeysFile=/etc/authorized",
	}}))
	server.await("ss -Hltn 'sport = 22' | grep .")
	for line := range strings.Lines(server.sh("cat /shared/options")) {
		verdict, options, _ := strings.Cut(strings.TrimSpace(line), " ")
		r := server.Shell(t.Context(), "printf '%s ' "+quote(options)+` | cat - /shared/key.pub >/etc/authorized
ssh -F none -i /shared/key -o BatchMode=yes -o StrictHostKeyChecking=no 127.0.0.1 true`)
		if in := verdict == "in" || verdict == "doubt"; in != (r.Status == 0) || (!in && !strings.Contains(r.Stderr, "Permission denied")) {
			t.Errorf("%s is listed as %s, and ssh exits %d: %s", options, verdict, r.Status, r.Stderr)
		}
	}
}
