//go:build e2e

package e2e

import (
	"testing"

	"sagent/e2e/lab"
)

// cancelsAStep is a script that cancels a job while an srun runs a step in it. The srun
// does not own the job, so only the controller's call to the step can tell it.
const cancelsAStep = `exec 2>&1; salloc --quiet --no-shell --job-name held; job=$(squeue --noheader --name held --states running --format %i)
srun --jobid $job sh -c 'touch started-$SLURM_JOB_ID; trap "sleep 2; exit" TERM; sleep 100 & wait' &
until [ -e started-$job ]; do sleep 0.05; done; scancel $job || true; wait`

const (
	// toldOfCancel is what srun prints when the controller's call arrives.
	toldOfCancel = "Job step aborted"
	lookUps      = "grep -c 'Unable to resolve' /var/log/slurmctld.log || true"
)

// withoutAddress replaces the login image's srun with the package's own.
func (c cluster) withoutAddress(login node) {
	c.t.Helper()
	c.laptop.sh("cp /usr/bin/srun /shared/")
	login.sh("cp /shared/srun /usr/bin/")
}

func TestTheControllerReachesSrunWithoutThePodsName(t *testing.T) {
	c := newCluster(t)
	controller, login := c.working()
	c.workers(login)
	name := lab.PodName("login")
	login.prints("hostname", name)
	controller.fails("getent hosts "+name, 2)

	contains(t, c.laptop.sh(aliceRuns(cancelsAStep)), toldOfCancel)
	contains(t, c.laptop.sh(aliceRuns("srun scontrol show step")), "SrunHost:Pid="+login.Address.String()+":")
	contains(t, c.laptop.sh(aliceRuns("SAGENT_SRUN_HOST=login srun scontrol show step")), "SrunHost:Pid=login:")
	controller.prints(lookUps, "0")
	login.doctor(doctor + " pod-name").passes("pod-name")

	c.withoutAddress(login)
	login.doctor(doctor+" pod-name", "pod-name").says("pod-name", name+", which is not in DNS", "login image")
	lacks(t, c.laptop.sh(aliceRuns(cancelsAStep)), toldOfCancel)
	controller.await(`grep 'Unable to resolve "` + name + `"' /var/log/slurmctld.log`)

	// The doctor's other fix.
	check(t, c.SetName(t.Context(), name, login.Address))
	login.await(lab.WorkersIdle + " && " + doctor + " pod-name | grep '^ok .*which DNS has'")
	contains(t, c.laptop.sh(aliceRuns(cancelsAStep)), toldOfCancel)
}

func TestDoctorOnWhatAUsersJobNeeds(t *testing.T) {
	c := newCluster(t)
	controller, login := c.controller(), c.login()
	login.awaitSlurm()
	workers := c.workers(login)
	const checks, withJob = doctor + " srun identity homes", doctor + " srun identity homes --run-job"
	reconfigure := func(t *testing.T, edit string) {
		t.Helper()
		controller.on(t).sh("sed -i " + quote(edit) + " $SLURM_CONF; scontrol reconfigure")
		login.on(t).await("cmp /shared/slurm/slurm.conf /run/slurm/conf/slurm.conf && " + lab.WorkersIdle + " && " + doctor + " sackd srun | grep '2 ok'")
	}

	login.doctor(withJob).passes("srun", "identity").says("homes", "skipped", "once there is a user")
	login.sh("createuser aaron </dev/null; sagent user lock aaron")
	login.addAlice()
	uid := login.sh("id -u alice")

	t.Run("workers without nss_slurm", func(t *testing.T) {
		login := login.on(t)
		before := login.sh("ls -A ~alice")
		login.doctor(withJob).passes("srun", "homes").says("identity", "warning: a job ran as alice", "no name for uid "+uid, "libnss_slurm")
		login.prints("ls -A ~alice", before)
		login.doctor(withJob+" --user aaron").says("homes", "ok: ", "/home/aaron")
		login.doctor(withJob+" --user root").passes("srun").says("homes", "skipped")
		c.laptop.on(t).doctor("ssh alice@login "+withJob).passes("srun", "homes")
		c.laptop.on(t).fails("ssh alice@login "+withJob+" --user aaron", 2, "only root")
	})

	t.Run("homes", func(t *testing.T) {
		login := login.on(t)
		for _, w := range workers {
			w.on(t).sh("mv /home /away; install -d -o " + uid + " /home/alice")
			defer w.on(t).sh("rm -r /home; mv /away /home")
		}
		login.doctor(withJob, "homes").says("homes", "does not have this node's /home/alice", "on every worker")
		login.doctor(during("chmod u-w ~alice", "chmod u+w ~alice")+withJob, "homes").says("homes", "alice cannot write")

		bare := c.ownAccounts("bare").on(t)
		bare.awaitSlurm()
		bare.doctor(checks, "homes").says("homes", "/home is on no volume")
	})

	t.Run("no enable_nss_slurm", func(t *testing.T) {
		reconfigure(t, "/^LaunchParameters/d")
		login.on(t).doctor(checks).says("identity", "warning", "add enable_nss_slurm")
	})

	t.Run("no use_client_ids", func(t *testing.T) {
		login := login.on(t)
		reconfigure(t, "/^AuthInfo/d")
		c.laptop.on(t).fails(aliceRuns("srun true"), 1, "Error generating job credential")
		login.doctor(checks, "identity").says("identity", "add use_client_ids")
		v := login.doctor(withJob, "srun", "identity").says("srun", "does not know alice (uid "+uid+")", "add use_client_ids")
		lacks(t, v.of["srun"], "NAT", "ports")
		c.laptop.on(t).doctor("ssh alice@login "+withJob, "srun", "identity").says("srun", "add use_client_ids")

		reconfigure(t, "$a AuthInfo=use_client_ids")
		login.doctor(withJob).passes("srun", "homes")
	})

	t.Run("workers with accounts of their own", func(t *testing.T) {
		login := login.on(t)
		c.laptop.on(t).sh("useradd --prefix /shared --no-create-home --uid " + uid + " eve")
		login.doctor(withJob, "identity").says("identity", "alice here but eve on worker-", "--id-range")
		c.laptop.on(t).sh("usermod --prefix /shared --login alice eve")
		reconfigure(t, "/^AuthInfo/d")
		login.doctor(withJob).passes("srun", "identity", "homes")
	})
}
