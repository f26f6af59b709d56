//go:build e2e

package e2e

import (
	"testing"

	"sagent/e2e/lab"
)

func TestNoUserIsCreatedWhileTheDirectoryIsDown(t *testing.T) {
	c := newCluster(t)
	n := c.adopt(c.Start(t.Context(), lab.Spec{Name: "plain", Command: []string{"tini", "--", "sleep", "infinity"}}))
	n.sh("/lab/directory.sh")
	n.await("getent group dirgroup")
	n.sh("sagent createuser amy --uid 4001 --without-external-ssh && ! grep amy /etc/subuid")

	// sssd has never been asked for dora, so its cache does not have her.
	n.sh("kill $(pidof slapd); while pidof slapd; do sleep 0.1; done")
	n.fails("sagent createuser dora --uid 4000", 1, "cannot tell whether the directory service has 'dora'", "sssd's domain lab is offline")
	n.sh("kill $(pidof sssd); while pidof sssd sssd_nss; do sleep 0.1; done")
	n.fails("sagent createuser dora --uid 4000", 1, "sssd is not running")
	n.sh("! grep dora /etc/passwd && sagent user lock amy")

	// No module of that name is installed, which NSS reports as it does a server that is down.
	n.sh("sed -i 's/ sss/ ldap/' /etc/nsswitch.conf")
	n.fails("sagent createuser dora --uid 4000", 1, "the service ldap of /etc/nsswitch.conf is unavailable")
}
