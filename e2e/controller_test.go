//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	"sagent/e2e/lab"
)

func TestBackupController(t *testing.T) {
	c := newCluster(t)
	primary, backup := c.idleController("controller"), c.idleController("backup")
	primary.sh(`sed -i '/^SlurmctldHost/a SlurmctldHost=backup\nSlurmctldTimeout=4' $SLURM_CONF; ` + startController)
	backup.sh(startController)
	login := c.login("--controller", "controller", "--controller", "backup")
	login.awaitSlurm()

	onlyBackup := c.start(lab.Login{Name: "other", Args: []string{"--controller", "backup"}})
	contains(t, onlyBackup.awaitController("standby"), "--controller PRIMARY,BACKUP")

	primary.sh(stopController)
	login.awaitStatus("the controller at backup:6817 answers")
	login.await("sinfo")
	// A pod that starts now gets its config from the backup.
	c.start(lab.Login{Name: "late", Args: []string{"--controller", "controller,backup"}}).awaitSlurm()
}

func TestIPv6AndAnotherPort(t *testing.T) {
	c := newCluster(t)
	controller := c.idleController("controller")
	controller.sh(`printf 'CommunicationParameters=EnableIPv6\nSlurmctldPort=7817\n' >>$SLURM_CONF
ip address add fd00::1/64 dev eth0 nodad; ` + startController)
	login := c.start(lab.Login{Flags: []string{"--sysctl", "net.ipv6.conf.all.disable_ipv6=0"}, Args: []string{"--controller", "[fd00::1]:7817"}})
	contains(t, login.awaitController("unreachable"), "[fd00::1]:7817 is unreachable")
	check(t, c.InNetworkOf(t.Context(), login.Node, "ip", "address", "add", "fd00::2/64", "dev", "eth0", "nodad"))
	login.awaitSlurm()
}

func TestForgottenSackdIsSubscribedAgain(t *testing.T) {
	controller, login := newCluster(t).working()
	first := login.child("sackd").PID
	controller.sh(stopController + "; rm -r /shared/slurm/state/*; " + changeConfig + "; " + startController)
	login.await(hasNewConfig)
	login.awaitSackdOtherThan(first)
	login.takesPushFrom(controller)
}

func TestClockSkew(t *testing.T) {
	t.Parallel()
	for offset, direction := range map[string]string{"+10m": "ahead of", "-10m": "behind"} {
		t.Run(direction, func(t *testing.T) {
			c := newCluster(t)
			controller := c.idleController("controller")
			controller.sh(startController + " env FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME=" + offset + " LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1)")
			login := c.login()
			contains(t, login.awaitController("clock-skew"), "clock skew", direction+" this node", "NTP")
			controller.sh("pkill -9 slurmctld; while pgrep slurmctld; do sleep 0.02; done; " + startController)
			login.awaitSlurm()
		})
	}
}

// releases returns a controller's release of Slurm, and one that it does not talk to.
func (n node) releases() (own, refused string) {
	own = n.sh(`scontrol --version | grep -oE '[0-9]+\.[0-9]+' | head -1`)
	if own >= "26.05" {
		return own, "23.11"
	}
	return own, "26.05"
}

// A stand-in for `scontrol --version` makes the daemon speak another protocol. The refusal is the real controller's.
func TestVersionMismatch(t *testing.T) {
	c := newCluster(t)
	theirs, ours := c.controller().releases()
	scontrol := c.file("scontrol", "#!/bin/sh\necho slurm "+ours+".1\n")
	check(t, os.Chmod(scontrol, 0o755))
	login := c.start(lab.Login{Flags: []string{"--volume", scontrol + ":/usr/local/bin/scontrol:ro"}})
	contains(t, login.awaitController("version-mismatch"), "Slurm here is "+ours, "controller:6817 runs "+theirs)
	login.loggedOnce("problem=version-mismatch")
}

func TestControllerWithoutConfigless(t *testing.T) {
	c := newCluster(t)
	c.idleController("controller").sh("sed -i /enable_configless/d $SLURM_CONF; " + startController)
	contains(t, c.login().awaitController("not-configless"), "enable_configless")
}

func TestPortOfSomethingElse(t *testing.T) {
	login := newCluster(t).login("--controller", "127.0.0.1:22")
	contains(t, login.awaitController("no-answer"), "sent no Slurm reply")
}

// slinkyController runs as uid 401, and with accounts of its own.
func (c cluster) slinkyController() node {
	controller := c.idleController("controller")
	controller.sh(`cp --remove-destination /shared/etc/passwd /etc/passwd
sed -i 's/^slurm:x:[0-9]*:/slurm:x:401:/' /etc/passwd; chown -R slurm /shared/slurm; ` + startController)
	return controller
}

// ownAccounts is a login pod with the image's accounts, in which slurm is Debian's 64030.
func (c cluster) ownAccounts(name string, args ...string) node {
	return c.start(lab.Login{
		Name: name, Bare: true, Flags: []string{"--volume", c.Path("secret") + ":/etc/slurm-auth:ro"},
		Args: append([]string{"--controller", "controller", "--slurm-key", lab.KeyPath}, args...),
	})
}

func TestSlurmUID(t *testing.T) {
	c := newCluster(t)
	controller := c.slinkyController()
	contains(t, c.ownAccounts("wrong").awaitController("uid-mismatch"), "uid 401", "uid 64030", "--slurm-uid 401")

	login := c.ownAccounts("login", "--slurm-uid", "401")
	login.awaitSlurm()
	login.prints("id -u slurm; stat -c %u /proc/$("+sackdPID+")", "401\n401")
	login.takesPushFrom(controller)

	taken := c.ownAccounts("taken", "--slurm-uid", "33")
	taken.exits(1)
	contains(t, taken.log(), "the uid 33 belongs to 'www-data'")
}

func (n node) takesPushFrom(controller node) {
	n.t.Helper()
	before := n.child("sackd")
	// The config stays the same, so only a push makes sackd start anew.
	controller.sh("scontrol reconfigure")
	n.awaitSackdOtherThan(before.PID)
	contains(n.t, n.log(), "reconfigure requested by")
	// A controller that was slow at the pod's start may have cost one earlier.
	equal(n.t, "sackd's restarts", n.child("sackd").Restarts, before.Restarts)
}

func TestSlurmUserIsRoot(t *testing.T) {
	c := newCluster(t)
	controller := c.idleController("controller")
	controller.sh(`sed -i 's/^SlurmUser=.*/SlurmUser=root/' $SLURM_CONF; chown -R root /shared/slurm
setsid -f slurmctld -D </dev/null >/var/log/slurmctld.log 2>&1`)
	contains(t, c.ownAccounts("wrong").awaitController("uid-mismatch"), "Slurm user is root", "--slurm-user root")
	login := c.ownAccounts("login", "--slurm-user", "root")
	login.awaitSlurm()
	login.takesPushFrom(controller)
}

func (n node) awaitSackdOtherThan(pid int) {
	n.t.Helper()
	n.await(fmt.Sprintf(`[ "$(%s)" != %d ]`, sackdPID, pid))
}
