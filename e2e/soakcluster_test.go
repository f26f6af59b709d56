//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"sagent/e2e/lab"
)

// soakLife bounds a campaign.
const soakLife = 3 * time.Hour

// soakCluster is a controller, a worker and login pods on which people are at work.
type soakCluster struct {
	cluster
	controllerNode     node
	controller, worker *lab.Console
	pods               []*soakPod

	key     []byte // the one that the admin means the cluster to have
	serial  int    // of the latest change to slurm.conf
	team    string // the team file
	members []string
	// patience is how long a check that has no limit of its own may take to hold.
	patience time.Duration
}

// soakPod is a login pod, and the connections that are held to it.
type soakPod struct {
	node
	etc    string       // where its account files are
	root   *lab.Console // in the container
	laptop *lab.Console // for new logins
	// shell is alice's SSH session, and job her srun in another.
	shell, job *lab.Console
	// idle is what the daemon held before the first session, and last what it held at the latest check.
	idle, last footprint
}

// localSSSD needs no directory server.
const localSSSD = `[sssd]
services = nss
domains = lab
[domain/lab]
id_provider = proxy
proxy_lib_name = files
auth_provider = none
`

// newSoakCluster starts a pod for each name, of which "jail" has a jail.
func newSoakCluster(t *testing.T, pods ...string) *soakCluster {
	t.Helper()
	c, err := theLab.NewCluster(t.Context(), fmt.Sprint(clusterPrefix(), clusters.Add(1)), soakLife)
	s := &soakCluster{cluster: cluster{c, t, node{c.Laptop, t}}, key: c.Key, patience: time.Minute}
	t.Cleanup(func() {
		ctx := context.Background()
		for _, n := range c.Nodes() {
			if t.Failed() && n.Name != "laptop" {
				log := n.Log(ctx) + n.Run(ctx, "tail", "-n", "40", "/var/log/slurmctld.log").Stdout
				t.Logf("log of %s:\n%s", n.Name, log[max(0, len(log)-12000):])
			}
		}
		check(t, c.Remove(ctx))
	})
	check(t, err)

	s.team = "users:\n  - {name: alice, uid: 2001, ssh_keys: ['" + s.laptop.sh("cat /shared/laptop.pub") + "']}\n"
	s.members = []string{"root", "sshd", "slurm", "alice"}
	check(t, s.addMember())
	s.startSlurm()
	for _, name := range pods {
		s.pods = append(s.pods, s.startPod(name))
	}
	check(t, s.onPods(func(p *soakPod) (err error) {
		// The daemon gives back its start-up memory after two seconds.
		err = s.eventually(p.root, `sagent status --json | grep '"state":"ready","ready".*"state":"applied"'; sinfo
sagent status | grep -E '^sshd +running +([3-9]s|[0-9][0-9m])'`)
		if err == nil {
			p.idle, err = p.footprint()
		}
		return err
	}))
	for _, p := range s.pods {
		p.shell = s.console(s.laptop, "ssh", p.alice(), "bash -c "+quote(lab.ConsoleLoop))
		p.job = s.console(s.laptop, "ssh", p.alice(), "srun --quiet --unbuffered --chdir /tmp bash -c "+quote(lab.ConsoleLoop))
	}
	check(t, s.onPods(s.sessionsLive))
	// That saves slurmctld's state. Killed within seconds of a job's start, it would forget the job.
	check(t, run(s.controller, reloadController))
	return s
}

// startSlurm gives the controller and the worker each other's addresses, so
// that a failing name service is a fault of the login pods alone.
func (s *soakCluster) startSlurm() {
	s.controllerNode = s.idleController("controller")
	worker := s.adopt(s.Start(s.t.Context(), lab.Spec{
		Name: "worker-0", Command: []string{"/lab/join.sh", "tini", "--", "sleep", "infinity"},
		Flags: []string{"--cap-add", "SYS_NICE", "--add-host", "controller:" + s.controllerNode.Address.String()},
	}))
	s.controller, s.worker = s.console(s.controllerNode), s.console(worker)
	check(s.t, run(s.controller, `createuser alice --uid 2001 --ssh-key-file /shared/laptop.pub
sed -i 's/^NodeName=[^ ]*/NodeName=worker-0 NodeAddr=`+worker.Address.String()+`/; s/^PartitionName.*/& OverSubscribe=FORCE:32/' $SLURM_CONF
printf 'MinJobAge=10\n# serial 0\n' >>$SLURM_CONF
`+startController))
	check(s.t, run(s.worker, "mkdir -p /var/spool/slurmd; "+restartWorker))
}

// restartWorker makes slurmd read the controller's own config and key. Its jobs go on.
// A reload changes the process's name, and an old 26.05 that is left to end by itself removes the new one's socket.
const restartWorker = `while pkill -9 ^slurmd; do sleep 0.02; done
SLURM_CONF=/shared/slurm/slurm.conf setsid -f slurmd -D >/proc/1/fd/1 2>&1`

// startPod puts all that the daemon writes to on small file systems of the container's, which a fault can fill.
func (s *soakCluster) startPod(name string) *soakPod {
	p := &soakPod{etc: "/etc"}
	login := lab.Login{Name: name, Bare: true, Flags: []string{
		"--entrypoint", "/lab/soak-pod.sh", "--volume", s.Path("secret") + ":/etc/slurm-auth:ro", "--volume", s.Path("team") + ":/etc/team:ro",
		"--volume", s.file("sssd.conf", localSSSD) + ":/etc/sssd/sssd.conf:ro",
	}, Args: []string{
		"/opt/soperator_utils/sagent", "daemon", "--controller", "controller", "--slurm-key", lab.KeyPath,
		"--users", "/etc/team/team.yaml", "--health-addr", ":8080", "--id-range", lab.IDRange,
	}}
	if name == "jail" {
		j := s.withJail()
		j.fill()
		p.etc = lab.JailDir + "/etc"
		login.Flags, login.Args = append(login.Flags, j.jail.Flags()...), append(login.Args, "--jail", lab.JailDir)
	}
	login.Flags = append(login.Flags, "--tmpfs", "/run:size=2m", "--tmpfs", p.etc+":size=6m,mode=755")
	p.node = s.start(login)
	p.root, p.laptop = s.console(p.node), s.console(s.laptop)
	return p
}

func (p *soakPod) alice() string { return "alice@" + p.Address.String() }

// console is on the node itself, unless argv leads elsewhere.
func (s *soakCluster) console(n node, argv ...string) *lab.Console {
	s.t.Helper()
	if argv == nil {
		argv = []string{"bash", "-c", lab.ConsoleLoop}
	}
	console, err := n.OpenConsole(s.t.Context(), argv...)
	check(s.t, err)
	s.t.Cleanup(func() { _ = console.Close() })
	return console
}

func run(c *lab.Console, script string) error {
	if _, err := c.Run(script); err != nil {
		return fmt.Errorf("`%s`: %w", script, err)
	}
	return nil
}

// retry returns the last error if try has not succeeded within limit.
func retry(limit time.Duration, try func() error) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil || time.Since(began) > limit {
			return err
		}
	}
}

func (s *soakCluster) eventually(c *lab.Console, condition string) error {
	return retry(s.patience, func() error { return run(c, condition) })
}

// onPods calls f for all pods at once.
func (s *soakCluster) onPods(f func(*soakPod) error) error {
	errs := make([]error, len(s.pods))
	var running sync.WaitGroup
	for i, p := range s.pods {
		running.Go(func() {
			if err := f(p); err != nil {
				errs[i] = fmt.Errorf("on the %s pod: %w", p.Name, err)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func (s *soakCluster) asRoot(script string) error {
	return s.onPods(func(p *soakPod) error { return run(p.root, script) })
}

// addMember has the daemon change all the account files.
func (s *soakCluster) addMember() error {
	name := fmt.Sprint("guest", len(s.members))
	s.team += "  - {name: " + name + ", internal_ssh: false}\n"
	s.members = append(s.members, name)
	return lab.ProjectPrivate(s.Path("team"), "team.yaml", []byte(s.team))
}

// changeConfig edits slurm.conf in a way that the pods' caches must come to show.
func (s *soakCluster) changeConfig() error {
	s.serial++
	return run(s.controller, fmt.Sprintf("sed -i 's/^# serial .*/# serial %d/' $SLURM_CONF", s.serial))
}

func (s *soakCluster) podAddresses() string {
	var all []string
	for _, p := range s.pods {
		all = append(all, p.Address.String())
	}
	return strings.Join(all, ",")
}
