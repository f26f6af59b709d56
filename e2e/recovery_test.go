//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"sagent/e2e/lab"
)

const (
	startController  = "/lab/controller.sh start"
	stopController   = "/lab/controller.sh stop"
	reloadController = "/lab/controller.sh reload"
	changeConfig     = "echo MaxJobCount=4242 >>$SLURM_CONF"
	// hasNewConfig holds on a login pod whose cache has changeConfig's line.
	hasNewConfig = "grep -q MaxJobCount=4242 /run/slurm/conf/slurm.conf && sinfo"
)

// recovery is a fault that lasts until fix is called. After that, works must
// come to hold on the login pod. The tests check that it does; the benchmarks
// check how soon.
type recovery struct {
	login node
	fix   func()
	works string
}

var recoveries = []struct {
	name  string
	cause func(cluster) recovery
}{
	{"controller-late", controllerLate},
	{"controller-restarted", controllerRestarted},
	{"controller-moved", controllerMoved},
	{"controller-cut-off", controllerCutOff},
	{"push-blocked", pushBlocked},
	{"wrong-key", wrongKey},
	{"secret-rotated-first", secretFirst},
	{"controller-rotated-first", controllerFirst},
	{"sackd-killed", sackdKilled},
	{"sackd-killed-in-outage", sackdKilledInOutage},
}

func TestRecovery(t *testing.T) {
	t.Parallel()
	for _, scenario := range recoveries {
		t.Run(scenario.name, func(t *testing.T) {
			r := scenario.cause(newCluster(t))
			r.fix()
			r.login.await(r.works)
			r.login.awaitSlurm()
			r.login.await(`[ "$(` + processes("sackd") + `)" = 1 ]`)
		})
	}
}

func controllerLate(c cluster) recovery {
	login := c.login()
	contains(c.t, login.awaitController("name-not-found"), "controller was not found", "slurm-controller-0.slurm-controller.slurm", "headless Service")
	login.addAlice()
	c.laptop.prints("ssh alice@login echo in", "in")
	login.prints("sagent status --ready", "degraded")

	controller := c.idleController("controller")
	contains(c.t, login.awaitController("refused"), "controller:6817 refused the connection")
	login.loggedOnce("problem=name-not-found")
	login.loggedOnce("problem=refused")
	lacks(c.t, login.log(), "child=sackd")
	return recovery{login, func() { controller.sh(startController) }, "sinfo"}
}

func controllerRestarted(c cluster) recovery {
	controller, login := c.working()
	session := c.connect("cat")
	controller.sh(stopController + "; " + changeConfig)
	login.awaitController("refused")
	session.isAlive()
	login.prints("sagent status --ready", "degraded")
	// A restart of sackd would fail the commands that run just then.
	return recovery{login, func() { controller.sh(startController) }, hasNewConfig + ` && sagent status | grep -E '^sackd .* 0$'`}
}

func controllerMoved(c cluster) recovery {
	old, login := c.working()
	old.sh(stopController + "; rm -r /shared/slurm/state/*; " + changeConfig)
	check(c.t, old.Remove(c.t.Context()))
	login.awaitStatus(`"state":"degraded"`)
	controller := c.idleController("controller")
	if controller.Address == old.Address {
		c.t.Fatal("the controller did not move")
	}
	return recovery{login, func() { controller.sh(startController) }, hasNewConfig}
}

func drop(match string) string {
	return fmt.Sprintf(`nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }; add chain inet t out { type filter hook output priority 0; }; add rule inet t %s drop'`, match)
}

// cutOff lets open connections end, as slurmctld waits for them before it reloads.
func cutOff(addresses string) string {
	return drop("in ip saddr { " + addresses + " } tcp flags syn")
}

func controllerCutOff(c cluster) recovery {
	controller, login := c.working()
	controller.sh(cutOff(login.Address.String()) + "; " + changeConfig + "; scontrol reconfigure")
	contains(c.t, login.awaitController("timed-out"), "timed out", "network policy")
	c.laptop.prints("ssh alice@login echo in", "in")
	return recovery{login, func() { controller.sh("nft flush ruleset") }, hasNewConfig}
}

// pushBlocked is the network policy that forgets the flow into the login pod.
func pushBlocked(c cluster) recovery {
	controller, login := c.working()
	controller.sh(drop("out tcp dport 6818") + "; " + changeConfig)
	return recovery{login, func() { controller.sh("scontrol reconfigure") }, hasNewConfig}
}

func wrongKey(c cluster) recovery {
	c.controller()
	c.setSecret(lab.NewKey())
	login := c.login()
	contains(c.t, login.awaitController("key-rejected"), "rejected the key", "stray final newline", "second base64 encoding")
	login.loggedOnce("problem=key-rejected")
	return recovery{login, func() { c.setSecret(c.Key) }, "sinfo"}
}

// rotateController returns once slurmctld has restarted itself with the key.
func (c cluster) rotateController(controller node, key []byte) {
	c.t.Helper()
	c.file("new.key", string(key))
	controller.sh("cat /cluster/new.key >/shared/slurm/slurm.key; " + reloadController)
}

func secretFirst(c cluster) recovery {
	controller, login := c.working()
	key := lab.NewKey()
	c.setSecret(key)
	login.awaitStatus(`"waiting":true`)
	login.sh("sinfo")
	return recovery{login, func() { c.rotateController(controller, key) }, "sagent status --json | grep '\"waiting\":false' && sinfo"}
}

func controllerFirst(c cluster) recovery {
	controller, login := c.working()
	key := lab.NewKey()
	c.rotateController(controller, key)
	login.awaitController("key-rejected")
	return recovery{login, func() { c.setSecret(key) }, "sinfo"}
}

func sackdKilled(c cluster) recovery {
	_, login := c.working()
	kill := fmt.Sprint("kill -9 ", login.child("sackd").PID)
	return recovery{login, func() { login.sh(kill) }, `sagent status | grep -E '^sackd +running .* 1$' && sinfo`}
}

func sackdKilledInOutage(c cluster) recovery {
	controller, login := c.working()
	controller.sh(stopController)
	login.awaitController("refused")
	login.sh(fmt.Sprint("kill -9 ", login.child("sackd").PID))
	login.await(`sagent status | grep -E '^sackd +starting .* 1$'`)
	return recovery{login, func() { controller.sh(startController) }, "sinfo"}
}
