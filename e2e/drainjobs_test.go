//go:build e2e

package e2e

import (
	"testing"

	"sagent/e2e/lab"
)

func TestStopWaitsForDetachedJobs(t *testing.T) {
	c := newCluster(t)
	c.controller()
	login := c.login("--health-addr", ":8080")
	login.awaitSlurm()
	login.addAlice()
	c.workers(login)
	c.laptop.sh(aliceRuns(`cat >script <<'END'
srun -n1 sh -c 'touch began; until [ -e go ]; do sleep 0.1; done; echo first'
srun -n1 echo second
salloc -Q -n1 sh -c 'touch allocated; until [ -e leave ]; do sleep 0.1; done; srun echo third'
echo done
END
setsid -f sh -e script >out 2>&1`))
	c.laptop.sh("setsid -f ssh -ntt alice@login sleep 600 >/tmp/terminal 2>&1")
	c.laptop.await("test -e /shared/home/alice/began")
	login.awaitStatus(`"terminals":["pts/`)
	metrics := c.laptop.sh("curl -fs login:8080/metrics")
	contains(t, metrics, "\nsagent_users 1\n")
	lacks(t, metrics, "alice", "uid=")

	login.signal("TERM")
	c.laptop.await(answers("/readyz", 503) + " && grep 'is shutting down in 1h0m0s.*every srun and salloc' /tmp/terminal")
	c.laptop.sh(answers("/servez", 200) + "; " + answers("/livez", 200))
	lacks(t, c.laptop.sh("curl -s login:8080/readyz"), "alice")
	inOrder(t, login.sh("sagent status"), "draining", "waits for srun and salloc (1)", "WAITING FOR", "srun")

	c.laptop.sh(aliceRuns("touch go"))
	login.awaitStatus(`"jobs":[{"command":"salloc"`)
	c.laptop.sh("until test -e /shared/home/alice/allocated; do sleep 0.1; done; touch /shared/home/alice/leave")
	login.exits(0)
	c.laptop.prints("cat /shared/home/alice/out", "first\nsecond\nthird\ndone")
}

func TestWhatEndsTheWaitForJobs(t *testing.T) {
	c := newCluster(t)
	c.controller()
	// Without a worker, each srun waits for one.
	start := func(name string, args ...string) node {
		login := c.start(lab.Login{Name: name, Args: args})
		login.awaitSlurm()
		login.sh("setsid -f srun true >/dev/null 2>&1")
		login.await("[ $(" + processes("srun") + ") -gt 0 ]")
		login.signal("TERM")
		return login
	}
	off := start("off", "--drain-jobs", "0")
	off.exits(0)
	lacks(t, off.log(), "draining")

	short := start("short", "--drain-jobs", "1s")
	short.exits(0)
	inOrder(t, short.log(), "draining", "time is up", "stopping")

	main := start("main", "--no-sshd", "--", "sleep", "600")
	main.awaitStatus(`"state":"draining"`)
	equal(t, "the main command", main.child("main").State, "running")
	main.signal("TERM")
	main.exits(143)

	idle := c.login()
	idle.awaitSlurm()
	idle.addAlice()
	c.connect("cat")
	idle.signal("TERM")
	idle.exits(0)
	lacks(t, idle.log(), "draining")
}
