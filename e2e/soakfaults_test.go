//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"

	"sagent/e2e/lab"
)

// soakFault is one kind of fault. It strikes every pod, and may overlap any other kind.
type soakFault struct {
	name string
	// begin causes the fault, and returns what ends it.
	begin func(*soakCluster, *rand.Rand) (end func() error, err error)
	// barsLogin says that a new login may fail while it lasts.
	barsLogin bool
}

var soakFaults = []soakFault{
	{"sackd-killed", killed("sackd"), false},
	{"sshd-killed", killed("sshd"), true},
	{"sssd-killed", killed("sssd"), false},
	{"sackd-stopped", stopped("sackd"), false},
	{"sshd-stopped", stopped("sshd"), true},
	{"sssd-stopped", stopped("sssd"), false},
	{"controller-restarted", restartController, false},
	{"controller-cut-off", cutOffController, false},
	{"controller-slowed", slowController, false},
	{"dns-failing", failDNS, false},
	{"key-rotated", rotateKey, false},
	{"key-corrupted", corruptKey, false},
	{"disk-full", fillDisks, false},
	{"log-stalled", stallLog, false},
}

// pidOf sets $pid to a child's process id, or to nothing while it has none.
func pidOf(child string) string {
	return `pid=$(sagent status | awk '$1 == "` + child + `" && $4 != "-" { print $4 }'); `
}

// killed strikes at both ends, so that recovery is timed from a kill.
func killed(child string) func(*soakCluster, *rand.Rand) (func() error, error) {
	return func(s *soakCluster, random *rand.Rand) (func() error, error) {
		signal := []string{"KILL", "KILL", "TERM"}[random.IntN(3)]
		kill := pidOf(child) + "kill -" + signal + " $pid"
		// At the end there may be none, if another fault keeps it from starting.
		return func() error { return s.asRoot(kill + " || true") },
			s.onPods(func(p *soakPod) error { return s.eventually(p.root, kill) })
	}
}

func stopped(child string) func(*soakCluster, *rand.Rand) (func() error, error) {
	return func(s *soakCluster, _ *rand.Rand) (func() error, error) {
		note := "/tmp/stopped-" + child
		// By then the daemon may have replaced it.
		return func() error { return s.asRoot("kill -CONT $(<" + note + ") || true") },
			s.onPods(func(p *soakPod) error { return s.eventually(p.root, pidOf(child)+"kill -STOP $pid; echo $pid >"+note) })
	}
}

// unslowed holds off slowController, under which a busy machine would take minutes to start slurmctld.
const unslowed = "flock --close /tmp/pause "

// restartController ends when slurmctld says that it is in charge.
func restartController(s *soakCluster, random *rand.Rand) (func() error, error) {
	stop := unslowed + stopController
	if random.IntN(2) == 0 {
		stop = "while pkill -9 slurmctld; do sleep 0.02; done"
	}
	return func() error { return run(s.controller, unslowed+startController) }, errors.Join(run(s.controller, stop), s.changeConfig())
}

// reloadIfUp leaves a controller that another fault has stopped to read its files when it starts.
const reloadIfUp = "if pgrep slurmctld; then " + unslowed + reloadController + "; fi"

// cutOffController also has the pods miss a push.
func cutOffController(s *soakCluster, _ *rand.Rand) (func() error, error) {
	return func() error { return run(s.controller, "nft flush ruleset") },
		errors.Join(run(s.controller, cutOff(s.podAddresses())), s.changeConfig(), run(s.controller, reloadIfUp))
}

// slowController lets slurmctld run for a fraction of the time.
func slowController(s *soakCluster, random *rand.Rand) (func() error, error) {
	throttle := fmt.Sprintf(`while [ -e /tmp/slow ]; do %s sh -c 'pkill -STOP slurmctld; sleep %.1f; pkill -CONT slurmctld'; sleep 0.15; done`,
		unslowed, 0.3+1.2*random.Float64())
	return func() error { return run(s.controller, "rm /tmp/slow; flock /tmp/throttle true") },
		run(s.controller, "touch /tmp/slow; setsid -f flock /tmp/throttle sh -c "+quote(throttle)+" >/dev/null 2>&1")
}

// failDNS has the name server either say nothing or forget the controller.
func failDNS(s *soakCluster, random *rand.Rand) (func() error, error) {
	ctx := s.t.Context()
	if random.IntN(2) == 0 {
		return func() error { return s.laptop.Signal(ctx, "CONT") }, s.laptop.Signal(ctx, "STOP")
	}
	return func() error { return s.SetName(ctx, "controller", s.controllerNode.Address) }, s.SetName(ctx, "controller", netip.Addr{})
}

func (s *soakCluster) projectKey() error {
	return lab.ProjectPrivate(s.Path("secret"), "slurm.key", s.key)
}

// rotateKey lasts from the change of the Secret to that of the cluster, or the other way round.
func rotateKey(s *soakCluster, random *rand.Rand) (func() error, error) {
	s.key = lab.NewKey()
	steps := [2]func() error{s.projectKey, func() error {
		return errors.Join(
			os.WriteFile(s.Path("new.key"), s.key, 0o644),
			run(s.worker, "cat /cluster/new.key >/shared/slurm/slurm.key; "+restartWorker),
			run(s.controller, reloadIfUp))
	}}
	first := random.IntN(2)
	return steps[1-first], steps[first]()
}

func corruptKey(s *soakCluster, random *rand.Rand) (func() error, error) {
	damaged := [][]byte{{}, s.key[:100], append(slices.Clone(s.key), '\n'), lab.NewKey(), nil}[random.IntN(5)]
	if damaged == nil {
		return s.projectKey, os.Remove(s.Path("secret", "slurm.key"))
	}
	return s.projectKey, lab.ProjectPrivate(s.Path("secret"), "slurm.key", damaged)
}

// fillDisks fills /run and the account files' volume, and then has a config pushed.
func fillDisks(s *soakCluster, _ *rand.Rand) (func() error, error) {
	onDisks := func(script string) error {
		return s.onPods(func(p *soakPod) error { return run(p.root, "for dir in /run "+p.etc+"; do "+script+"; done") })
	}
	const fill = `[ "$(stat -f -c %T $dir)" = tmpfs ]; [[ $(head -c 8M /dev/zero 2>&1 >$dir/filler) == *'No space left'* ]]`
	return func() error { return onDisks("rm $dir/filler") }, errors.Join(onDisks(fill), s.changeConfig(), run(s.controller, reloadIfUp))
}

// stallLog stops the reader, and prints as one of the children until the pipe and the daemon's queue are full.
// The daemon's own count of dropped lines then shows that it was held up.
func stallLog(s *soakCluster, _ *rand.Rand) (func() error, error) {
	const gaps = `{ grep -c "reader fell behind" /var/log/daemon.log || true; }`
	flood := pidOf("sshd") + `timeout 20 seq -f 'filler %g' 4000 >/proc/$pid/fd/2`
	return func() error {
			return s.onPods(func(p *soakPod) error {
				return s.eventually(p.root, "kill -CONT $(</var/log/reader.pid); (($("+gaps+") > $(</tmp/gaps)))")
			})
		}, errors.Join(
			s.asRoot(gaps+" >/tmp/gaps; kill -STOP $(</var/log/reader.pid)"),
			s.onPods(func(p *soakPod) error { return s.eventually(p.root, flood) }))
}
