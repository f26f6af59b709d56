//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sagent/e2e/lab"
)

const (
	leastValues = `controller: {externalConfig: {host: controller}}
slurmKeyRef: {name: mirrored, key: cluster.key}
image: {registry: registry.example.com/hpc}
`
	// policyValues guards every pod. What follows it is still under networkPolicy.
	policyValues = `networkPolicy:
  enabled: true
  controller: {enabled: true, instance: slurm}
  nodesets: {enabled: true, instances: {slurm-worker-a: {}, slurm-worker-b: {}}}
  peers:
    dns: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]
`
	stateMount = "/var/lib/sagent/state"
	// unlisted is a port that no flow names.
	unlisted = 9999
)

// siteValues adds to the least what lets the demo run: ids to give out, and the way to the workers.
func (c cluster) siteValues() string {
	return leastValues + fmt.Sprintf("loginsetDefaults: {idRange: 20000-29999, workerSsh: {keyRef: {name: worker-ssh}, knownHosts: %q}}\n",
		c.laptop.sh("cat /shared/etc/ssh_known_hosts"))
}

// TestChartLoginPod runs what a small install renders.
func TestChartLoginPod(t *testing.T) {
	c := newCluster(t)
	r := c.render(c.siteValues())
	r.shareHomes()
	controller, login := c.controller(), r.login()
	workers := c.workers(login)
	login.prints("instance-login --all -c hostname | sort", "worker-0: host-0\nworker-1: host-1")
	c.demo(login)
	for _, secret := range []string{"/etc/slurm-auth/slurm.key", "/etc/sagent-team/users.json", "/etc/sagent-worker-key/key", stateMount + "/root-ssh/id_ed25519"} {
		login.sh("test -s " + secret)
		c.laptop.fails(aliceRuns("cat "+secret), 1, "Permission denied")
	}
	// Without FSETID, the kernel drops the bit where root is not in the group.
	login.prints("cd /home; mkdir project; chgrp alice project; chmod 2770 project; stat -c %a project", "2770")

	login.sh("sagent user remove alice --delete-home --force")
	shut := []crossing{{c.laptop, login}, {c.laptop, controller}, {c.laptop, workers[0]}, {login, c.laptop}, {login, controller}, {workers[0], controller}}
	c.render(c.siteValues()+policyValues).worksUnderPolicies(login, controller, workers, shut)
	r.enforce(login, controller, workers)

	c.behindNAT(login, controller)
	r.upgradeRestartsNothing(login)
}

// TestChartJail fills a jail with the chart's Job, and narrows the policies to SrunPortRange.
func TestChartJail(t *testing.T) {
	c := newCluster(t)
	r := c.render(leastValues + policyValues + `  srunPortRange: 60001-60100
jail: {populate: {enabled: true}}
loginsets: {login: {jail: {enabled: true}, env: [{name: NOTE, value: "$(HOME) $$ x"}]}}
` + fmt.Sprintf("loginsetDefaults: {workerSsh: {knownHosts: %q}}", c.laptop.sh("cat /shared/etc/ssh_known_hosts")))
	c.laptop.sh("echo SrunPortRange=60001-60100 >>/shared/slurm/slurm.conf")
	job := r.run("populate", r.Jobs[0])
	job.exits(0)
	lacks(t, job.log(), "refused")
	login := r.login()
	login.prints(`echo "$NOTE"`, "$(HOME) $$ x")

	j := c.withJail()
	c.laptop.sh("cd /shared; rmdir jail home; ln -s " + r.Logins[0].Claim("/mnt/jail") + " jail; ln -s jail/home home")
	check(t, j.jail.ShareAccounts(t.Context()))
	controller := c.controller()
	workers := c.workers(login)
	for _, worker := range workers { // they are outside the jail, and accept root's key as those in it do
		worker.sh("cat /shared/jail/root/.ssh/authorized_keys >/root/.ssh/authorized_keys")
	}
	r.worksUnderPolicies(login, controller, workers, []crossing{{workers[0], login}, {controller, login}, {login, workers[0]}, {controller, workers[1]}})
	login.sh("chroot /mnt/jail usermod -aG sudo alice")
	c.laptop.prints(aliceRuns("test -e /etc/soperator-jail-populated; sudo dpkg --configure -a; "+rootless), "0")
}

// crossing is a connection to the unlisted port.
type crossing struct{ from, to node }

func (x crossing) connect() string {
	return fmt.Sprintf("timeout 1 bash -c ': <>/dev/tcp/%s/%d'", x.to.Address, unlisted)
}

func (r release) worksUnderPolicies(login, controller node, workers []node, shut []crossing) {
	r.t.Helper()
	for _, x := range shut {
		x.to.sh(fmt.Sprintf(`setsid -f perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => %d, Listen => 9) or exit; 1 while $s->accept' &>/dev/null`, unlisted))
		x.from.await(x.connect())
	}
	r.enforce(login, controller, workers)
	for _, x := range shut {
		x.from.fails(x.connect(), 124)
	}
	r.demo(login)

	screen := r.terminal().types("srun --pty -w worker-1 sh -c 'echo $SLURMD_NODENAME $(tty)'\n").endsWith("0")
	contains(r.t, screen, "worker-1 /dev/pts/")
	r.laptop.prints(aliceRuns("sbatch -Q -N2 --wait -o out --wrap 'srun hostname | sort'; cat out"), "worker-0\nworker-1")
	// The controller calls back an srun that had to wait.
	contains(r.t, r.laptop.sh(aliceRuns("srun --begin now+2 hostname 2>&1")), "has been allocated resources", "worker-")
	login.takesPushFrom(controller)
	login.sh("sagent doctor controller sackd srun")
}

// upgradeRestartsNothing changes what the daemon reloads by itself, and then replaces the pod.
func (r release) upgradeRestartsNothing(login node) {
	r.t.Helper()
	session := r.connect("cat")
	team := fmt.Sprintf(`loginsets:
  login:
    users: [{name: bob, uid: 2000001, ssh_keys: [%[1]q]}]
    rootSshAuthorizedKeys: %[1]q
`, r.laptop.sh("cat /shared/laptop.pub"))
	next := r.render(r.siteValues() + team + "    extraSshdConfig: SetEnv SITE=north\n")
	r.laptop.fails(sshAs("root@login", "true"), 255, "Permission denied")
	next.project(next.Logins[0])
	r.laptop.await(sshAs("bob@login", `test "$SITE $(id -u)" = "north 2000001"; sinfo; echo kept >notes`))
	r.laptop.prints(sshAs("root@login", "id -un"), "root")
	login.await("grep -F $(echo SetEnv SITE=north | base64) " + stateMount + "/sshd/*")
	session.isAlive()
	session.endsWell()

	login.signal("TERM")
	r.remove(login, r.Logins[0])
	// A typo that the running pod would have outlasted.
	r.render(r.siteValues() + team + "    extraSshdConfig: SetEnf SITE=south\n").login().awaitStatus("Bad configuration option: SetEnf")
	// The laptop has the first pod's host key, and would refuse another.
	r.laptop.await(sshAs("bob@login", "grep kept notes && test $SITE = north"))
}

// behindNAT checks what works there, and what the doctor says of the rest.
func (c cluster) behindNAT(login, controller node) {
	c.t.Helper()
	gateway := c.addNAT(login)
	c.laptop.prints(aliceRuns("sbatch -Q --wait -o nat --wrap 'echo it ran'; cat nat"), "it ran")
	pushes := strings.Count(login.log(), "reconfigure requested by")
	controller.sh("echo PartitionName=later >>$SLURM_CONF; scontrol reconfigure")
	login.await("grep PartitionName=later /run/slurm/conf/slurm.conf")
	equal(c.t, "pushes", strings.Count(login.log(), "reconfigure requested by"), pushes)

	login.await(lab.WorkersIdle)
	said := login.Shell(c.t.Context(), "sagent doctor srun")
	equal(c.t, "the doctor's status", said.Status, 1)
	contains(c.t, said.Stdout, fmt.Sprintf("behind NAT: it is %s, but worker-0 sees it as %s", login.Address, gateway), "hostNetwork", "sbatch")
	lacks(c.t, c.laptop.Shell(c.t.Context(), aliceRuns("timeout -s KILL 3 srun hostname")).Stdout, "worker-")
}
