//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sagent/e2e/lab"
)

// mungeRelease renders the chart for a cluster with MUNGE. As at most such sites, the controller serves
// no config, its Slurm user has another uid than Debian's, and every node has the user already.
func (c cluster) mungeRelease(more string) release {
	c.t.Helper()
	c.laptop.sh(`cd /shared
sed -i '/^AuthType/s/slurm$/munge/; /^CredType/s/slurm$/munge/; /enable_configless/d; /^AuthInfo/d; /^LaunchParameters/d' slurm/slurm.conf
sed -i 's/^slurm:x:[0-9]*:/slurm:x:401:/' etc/passwd; chown -R 401 slurm
useradd --prefix /shared --no-create-home --uid 2001 alice`)
	r := c.render(fmt.Sprintf(`image: {registry: registry.example.com/hpc}
munge: {keyRef: {name: mirrored, key: cluster.key}, slurmConfRef: {name: slurm-conf}}
slurmUser: {uid: 401}
loginsetDefaults: {users: [{name: alice, uid: 2001, ssh_keys: [%q]}]}
`, c.laptop.sh("cat /shared/laptop.pub")) + more)
	r.copySlurmConf()
	return r
}

func (r release) copySlurmConf() {
	r.Files["slurm-conf"] = map[string]string{"slurm.conf": r.laptop.sh("cat /shared/slurm/slurm.conf") + "\n"}
}

// mungeNodes starts the controller and a worker.
func (c cluster) mungeNodes(login node) (controller, worker node) {
	c.t.Helper()
	controller = c.idleController("controller")
	controller.sh("/lab/munged.sh; " + startController)
	worker = c.adopt(c.Start(c.t.Context(), lab.Spec{
		Name: "worker-0", Flags: []string{"--cap-add", "SYS_NICE", "--env", "SLURM_CONF=/shared/slurm/slurm.conf"},
		Command: []string{"/lab/join.sh", "tini", "--", "sh", "-ec", "/lab/munged.sh; mkdir -p /var/spool/slurmd; exec slurmd -D"},
	}))
	login.awaitController("ok")
	c.laptop.await(sshAs("alice@login", "sinfo --noheader --nodes worker-0 --format %t | grep -x idle"))
	return controller, worker
}

// sidecar is the container that the chart runs munged in.
func (c cluster) sidecar() node {
	c.t.Helper()
	for _, n := range c.Nodes() {
		if n.Name == "munged" {
			return node{n, c.t}
		}
	}
	c.t.Fatal("the pod has no munged")
	return node{}
}

func TestChartWithMUNGE(t *testing.T) {
	c := newCluster(t)
	r := c.mungeRelease("")
	r.shareHomes()
	login := r.login()
	controller, worker := c.mungeNodes(login)

	c.laptop.prints(aliceRuns("srun sh -c 'whoami; hostname'"), "alice\nworker-0")
	c.laptop.prints(aliceRuns("sbatch -Q --wait -o out --wrap 'srun whoami'; cat out"), "alice")
	// srun takes this call only from the Slurm user's uid.
	contains(t, c.laptop.sh(aliceRuns(cancelsAStep)), toldOfCancel)
	login.doctor(doctor+" --run-job").passes("controller", "key", "versions", "srun", "identity", "homes")

	login.prints("find /etc /run -name munge.key", "")
	c.laptop.fails(aliceRuns("mv /run/munge/munge.socket.2 /run/munge/gone"), 1, "Read-only file system")

	controller.sh("echo MaxJobCount=4242 >>$SLURM_CONF")
	r.copySlurmConf()
	r.project(r.Logins[0])
	c.laptop.sh(aliceRuns("grep MaxJobCount=4242 /etc/slurm/slurm.conf && sinfo"))

	// A new key, by the manual's steps.
	session, key := c.connect("cat"), strings.Repeat("another key ", 8)
	r.Files["mirrored"]["cluster.key"] = key
	r.project(r.Logins[0])
	c.file("slurm.key", key)
	for _, n := range []node{controller, worker} {
		n.sh("pkill munged; while pgrep munged; do sleep 0.02; done; /lab/munged.sh")
	}
	login.awaitController("unreachable")
	munged := c.sidecar()
	munged.Run(t.Context(), "kill", "1") // its own end may cut this short
	munged.exits(0)
	check(t, munged.Remove(t.Context()))
	pod := r.Logins[0]
	r.container("munged", pod, pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1])
	login.awaitController("ok")
	c.laptop.prints(aliceRuns("srun whoami"), "alice")
	session.isAlive()
}

func TestChartWithMUNGEInAJail(t *testing.T) {
	c := newCluster(t)
	r := c.mungeRelease("jail: {populate: {enabled: true}}\nloginsets: {login: {jail: {enabled: true}}}\n")
	r.run("populate", r.Jobs[0]).exits(0)
	c.laptop.sh("cd /shared; rmdir home; ln -s " + r.Logins[0].Claim("/mnt/jail") + "/home home")
	login := r.login()
	c.mungeNodes(login)

	c.laptop.prints(aliceRuns("test -e /etc/soperator-jail-populated; srun whoami"), "alice")
	contains(t, c.laptop.sh(aliceRuns(cancelsAStep)), toldOfCancel)
	c.laptop.fails(aliceRuns("mv /run/munge/munge.socket.2 /run/munge/gone"), 1, "Read-only file system")
	login.doctor(doctor).passes("controller", "key", "versions", "jail")
}
