//go:build e2e && newslurm

package e2e

import (
	"testing"

	"sagent/e2e/lab"
)

// TestOlderLoginPod has the default image's Slurm in the pod, and that of LAB_SLURM everywhere else.
func TestOlderLoginPod(t *testing.T) {
	c := newCluster(t)
	image, err := theLab.BuildLogin(t.Context(), "")
	check(t, err)
	controller, login := c.controller(), c.start(lab.Login{Image: image, Args: lab.WorkerAccess()})
	login.awaitSlurm()
	c.workers(login)
	login.doctor(doctor+" versions").says("versions", "24.11 here and "+theLab.Slurm+" on the controller")

	c.demo(login)
	c.laptop.prints(aliceRuns("sbatch -Q -N2 --wait -o out --wrap 'srun hostname | sort'; cat out"), "worker-0\nworker-1")
	contains(t, c.laptop.sh(aliceRuns(cancelsAStep)), toldOfCancel)
	login.doctor(doctor+" --run-job").passes("controller", "key", "sackd", "srun", "homes")
	login.takesPushFrom(controller)

	// A key that 24.11 lacks stops its commands, but keeps nobody out, and the pod recovers by itself.
	session := c.connect("cat")
	controller.sh("echo PrologTimeout=60 >>$SLURM_CONF; /lab/controller.sh reconfigure")
	login.await("grep PrologTimeout /run/slurm/conf/slurm.conf && ! sinfo")
	c.laptop.fails(aliceRuns("sinfo"), 1, "PrologTimeout")
	controller.sh("sed -i /^PrologTimeout/d $SLURM_CONF; /lab/controller.sh reconfigure")
	c.laptop.await(aliceRuns("srun true"))
	session.isAlive()
}

func TestTheImageHasTheSlurmThatWasAskedFor(t *testing.T) {
	_, login := newCluster(t).working()
	contains(t, login.sh("sinfo --version"), " "+theLab.Slurm+".")
	// A jail on the same base must be able to run it.
	const libc = "dpkg-query --show --showformat '${Version}' libc6"
	jail := theLab.Podman(t.Context(), "run", "--rm", "--network", "none", "--entrypoint", "sh", theLab.JailImage, "-c", libc)
	login.prints(libc, lab.Capture(jail).Stdout)
}

func TestASlurmWithoutAPackageStopsTheBuild(t *testing.T) {
	t.Parallel()
	_, err := theLab.BuildLogin(t.Context(), "22.05")
	if err == nil {
		t.Fatal("the image was built")
	}
	contains(t, err.Error(), "cannot use SLURM=22.05: the releases with a package are: 24.11 "+theLab.Slurm)
}
