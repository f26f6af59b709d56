//go:build e2e && vm

package e2e

// hog takes memory until it is killed, and prints its exit status.
const hog = `perl -e 'push @all, "x" x 1e6 while 1' || echo $?`

// outlivesAHog has alice run out of memory beside a session of hers.
func (k kubernetes) outlivesAHog(release string) {
	k.t.Helper()
	session := k.connectTo("alice@"+release, "cat")
	k.laptop.prints(sshAs("alice@"+release, hog), "137")
	session.isAlive()
	session.endsWell()
	k.neverRestarted(release)
}

func (k kubernetes) oneUsersMemory() {
	k.desk.prints(kubectlExec("slurm", "cat /sys/fs/cgroup/memory.{max,oom.group}"), "max\n1")
	contains(k.t, k.desk.sh(kubectlExec("slurm", "sagent doctor memory")), "warning", "singleProcessOOMKill")
	k.outlivesAHog("slurm")
	contains(k.t, k.desk.sh("kubectl logs slurm-login-0"), "since the node is almost out of memory")

	k.install("slurm", "--set loginsets.login.resources.limits.memory=600Mi")
	k.outlivesAHog("slurm")
	contains(k.t, k.desk.sh("kubectl logs slurm-login-0"), "since the pod is almost out of memory")
	// The page cache is no reason to kill.
	k.laptop.sh(aliceRuns(`perl -e '$x = "x" x 5e7; system "head -c 700M /dev/zero >/tmp/big; rm /tmp/big"'`))
}

func (k kubernetes) userLimits() {
	k.install("slurm", "--set loginsets.login.userLimits.memory=200Mi --set-string loginsets.login.userLimits.pids=100,loginsets.login.userLimits.cpu=500m")
	k.outlivesAHog("slurm")
	k.laptop.prints(aliceRuns("cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat memory.max pids.max cpu.max ../../memory.oom.group"), "209715200\n100\n50000 100000\n0")
	k.desk.sh(kubectlExec("slurm", "sagent doctor --check memory limits; curl -fs localhost:6880/metrics | grep -x 'sagent_users_oom_kills_total 1'"))
	k.install("slurm", "")
}
