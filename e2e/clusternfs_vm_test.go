//go:build e2e && vm

package e2e

import (
	"fmt"
	"strings"
	"time"
)

// nfsOutage cuts the node off from its NFS server for longer than the liveness probe's period.
func (k kubernetes) nfsOutage() {
	session := k.connect("cat")
	k.onNode("nft 'add table ip outage; add chain ip outage in { type filter hook input priority 0; }; add rule ip outage in tcp dport 2049 drop'")
	began := time.Now()
	k.desk.await(`kubectl logs slurm-login-0 -c login | grep '/home.*does not answer'`)
	k.t.Logf("the log named the mount after %.0f s", time.Since(began).Seconds())
	contains(k.t, k.desk.sh(kubectlExec("slurm", "sagent status; curl -fs localhost:6880/metrics")), "degraded", `sagent_volume_stalled{path="/home"} 1`)
	doctor := k.desk.Shell(k.t.Context(), kubectlExec("slurm", "sagent doctor"))
	contains(k.t, doctor.Stdout, "FAILED   volumes", "/home", " 1 failed")

	const count = "ls -d /proc/[0-9]* /proc/1/task/* | wc -l"
	before := k.desk.sh(kubectlExec("slurm", count))
	k.desk.sh("sleep 40")
	k.desk.sh(kubectlExec("slurm", "curl -fs localhost:6880/livez; test $("+count+") -le $(("+before+" + 3))"))

	k.onNode("nft delete table ip outage")
	k.desk.awaitLong(kubectlExec("slurm", `sagent status --json | grep '"state":"ready","ready":true'`))
	k.laptop.await(aliceRuns("touch after"))
	session.isAlive()
	session.endsWell()
	k.neverRestarted("slurm")
}

func (k kubernetes) squashedHomes() {
	k.export("squashed-login-homes", "root_squash")
	k.export("squashed-login-state", "no_root_squash")
	k.onNode("cd /srv/squashed-login-homes; install -d -m 700 -o 20020 -g 20020 made; mkdir roots")
	key := k.laptop.sh("cat /shared/laptop.pub")
	team := fmt.Sprintf(`[{"name": "new", "ssh_keys": [%[1]q]}, {"name": "made", "uid": 20020, "ssh_keys": [%[1]q]}]`, key)
	k.install("squashed", "--set-json loginsets.login.users="+quote(team))

	// Only root can write to the top, so nobody can make a home from here.
	k.laptop.await(sshAs("made@squashed", "touch file"))
	contains(k.t, k.desk.sh(kubectlExec("squashed", "sagent status")), "cannot make /home/new", "no_root_squash")
	for _, name := range []string{"other", "roots"} {
		k.desk.fails(kubectlExec("squashed", "createuser "+name+" --without-external-ssh"), 1, "no_root_squash")
	}
	k.desk.sh(kubectlExec("squashed", "! getent passwd other roots; sagent doctor accounts"))

	k.onNode("chmod 1777 /srv/squashed-login-homes")
	k.laptop.awaitLong(sshAs("new@squashed", "touch file"))
	k.createUser("squashed", "other")
	k.laptop.prints(sshAs("other@squashed", "stat -c '%U %a' . .ssh"), "other 700\nother 700")
	k.desk.sh(kubectlExec("squashed", "sagent user lock other"))
	k.laptop.await("! " + sshAs("other@squashed", "true"))
	k.uninstall("squashed")
}

func (k kubernetes) jailOnNFS() {
	k.onNode("mv /srv/jail /srv/jailed-jail; /lab/kube-node.sh import jail " + imageRegistry + "/jail:" + chartVersion(k.t))
	k.export("jailed-jail", "no_root_squash")
	k.install("jailed", "--set jail.populate.enabled=true,loginsets.login.jail.enabled=true")
	k.desk.awaitLong("kubectl logs -l app.kubernetes.io/name=populate | grep 'is already filled'")
	k.createUser("jailed", "dora --with-sudo")
	k.laptop.prints(sshAs("dora@jailed", "stat -f -c %T /; sudo -n id -u; srun -Q -p outside --chdir /tmp hostname"), "nfs\n0\nworker-0")
	k.desk.sh(kubectlExec("jailed", "sagent doctor"))

	k.onNode(`exportfs -o "$(exportfs -s | sed -n 's|^/srv/jailed-jail .*(\(.*\))|\1|p' | sed s/no_root_squash/root_squash/)" '*:/srv/jailed-jail'; exportfs -f`)
	k.desk.sh("kubectl delete pod jailed-login-0")
	k.desk.awaitLong("kubectl logs jailed-login-0 | grep 'squashes root.*no_root_squash'")
	k.uninstall("jailed")
}

// twoClients gives the second its own network namespace, and so its own client id and caches.
func (k kubernetes) twoClients() {
	k.export("two", "no_root_squash")
	k.onNode(`mkdir -p /srv/two/{etc,home} /mnt/{a,b}; cp -a /etc/{passwd,group,shadow,skel,login.defs} /srv/two/etc
		mount -t nfs worker-1:/srv/two /mnt/a
		ip netns add b; ip link add va type veth peer vb netns b
		ip address add 192.168.9.1/24 dev va; ip link set va up; ip -n b address add 192.168.9.2/24 dev vb; ip -n b link set vb up
		nsenter --net=/run/netns/b unshare --uts sh -c 'hostname b; mount -t nfs 192.168.9.1:/srv/two /mnt/b'`)
	const lookUp = `chroot "/mnt/b"; until (-e "/stop") { $all++; defined getpwnam("slurm") or $failed++ }
		sleep 1 until defined getpwnam("u50x10"); printf "%d of %d failed\n", $failed, $all`
	k.onNode("setsid -f perl -e " + quote(lookUp) + " >/tmp/look-ups 2>&1 </dev/null")
	for round := 1; round <= 50; round++ {
		k.onNode(fmt.Sprintf(`printf -- '- {name: u%dx%%d, internal_ssh: false}\n' {1..10} | sagent user apply - --root /mnt/a --source s%[1]d --quiet 2>/dev/null`, round))
	}
	k.onNode("touch /mnt/b/stop")
	k.desk.awaitLong(onVM("grep failed /tmp/look-ups"))
	said := k.onNode("cat /tmp/look-ups")
	if k.t.Log(said); !strings.HasPrefix(said, "0 of ") || strings.HasPrefix(said, "0 of 0 ") {
		k.t.Error("a look-up of an existing user failed, or there was none")
	}
}
