//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sagent/e2e/lab"
)

// podOnFUSE starts a login pod that has directories of /shared, given as NAME:PATH, through bindfs. Stopped, that hangs as a hard NFS mount does.
func (c cluster) podOnFUSE(mounts, args string, flags ...string) node {
	c.t.Helper()
	login := c.adopt(c.Start(c.t.Context(), lab.Spec{
		Name:  "login",
		Flags: slices.Concat(flags, []string{"--device", "/dev/fuse", "--cap-add", "SYS_ADMIN,SYS_CHROOT,AUDIT_WRITE", "--security-opt", "apparmor=unconfined"}),
		Command: []string{"bash", "-ec", `for mount in ` + mounts + `; do
	name=${mount%:*} at=${mount#*:}
	mkdir -p $at
	bindfs -f /shared/$name $at &
	echo $! >/run/bindfs-$name
	until mountpoint -q $at; do sleep 0.02; done
done
exec sagent daemon --controller controller --slurm-key /cluster/slurm.key --health-addr :8080 ` + args},
	}))
	login.awaitSlurm()
	return login
}

// outage stalls a volume while the kubelet's probes go on, and prints what the pod says. It is one
// script, since runc reads /etc/passwd for each new command, and in a jail's pod that is on the volume.
const outage = `bindfs=$(cat /run/bindfs-$name)
code() { curl -qs -o /dev/null -w '%{http_code}' --max-time 5 127.0.0.1:8080/$1; }
count() { grep -lx $1 /proc/[0-9]*/comm 2>/dev/null | wc -l || true; }
sessions=$(count sshd-session)
trap 'kill -CONT $bindfs' EXIT
kill -STOP $bindfs
SECONDS=0
until [[ $(curl -qs 127.0.0.1:8080/metrics) == *"sagent_volume_stalled{path=\"$at\"} 1"* ]] || ((SECONDS > 15)); do code readyz >/dev/null; sleep 0.2; done
echo "named in time: $((SECONDS <= 15)), after $SECONDS s"
sagent status
SECONDS=0
sagent doctor || echo "the doctor exits $? in time: $((SECONDS <= 3))"
helpers=$(count exe) threads=$(ls /proc/1/task | wc -l)
for _ in {1..20}; do code readyz >/dev/null; sleep 0.5; done
echo "live $(code livez), ready $(code readyz)"
# The last probe's own session may still be ending.
for _ in {1..30}; do (($(count sshd-session) > sessions || $(count exe) > helpers)) || break; sleep 0.1; done
echo "more: $(($(count sshd-session) > sessions)) sessions, $(($(count exe) > helpers)) helpers, $(($(ls /proc/1/task | wc -l) - threads)) threads"`

// survivesAnOutage returns what the pod said meanwhile.
func (c cluster) survivesAnOutage(login node, name, at string) string {
	c.t.Helper()
	s := c.connect("cat")
	said := login.sh(fmt.Sprintf("name=%s at=%s; %s", name, at, outage))
	stalled := "the volume at " + at + " does not answer"
	contains(c.t, said, "named in time: 1", "FAILED   volumes      "+stalled, "1 failed, 0 with a warning", "the doctor exits 1 in time: 1",
		"live 200", "more: 0 sessions, 0 helpers, 0 threads")
	contains(c.t, strings.Join(strings.Fields(said), " "), "Reason: "+stalled)

	login.awaitStatus(`"state":"ready","ready":true`)
	login.loggedOnce(stalled)
	login.loggedOnce("the volume at " + at + " answers again")
	c.laptop.awaitMetric(`sagent_volume_stalled{path="`+at+`"}`, "== 0")
	login.doctor(doctor + " volumes").passes("volumes")
	s.isAlive()
	s.endsWell()
	c.laptop.sh(aliceRuns("true"))
	return said
}

func TestHomesAndStateThatStall(t *testing.T) {
	c := newCluster(t)
	c.controller()
	login := c.podOnFUSE("home:/home state:"+lab.StateDir, "--state-dir "+lab.StateDir+" --id-range "+lab.IDRange)
	login.addAlice()
	contains(t, c.survivesAnOutage(login, "home", "/home"), "degraded", "ready 200")
	contains(t, c.survivesAnOutage(login, "state", lab.StateDir), "degraded", "ready 200")
	login.sh("createuser bob --without-external-ssh")

	// Without a daemon, the doctor asks the volumes itself.
	login.doctor(`mv /run/sagent/status.sock /tmp; bindfs=$(cat /run/bindfs-home); trap 'kill -CONT $bindfs' EXIT; kill -STOP $bindfs; `+doctor, "volumes").
		says("volumes", "/home does not answer")
}

func TestAJailThatStalls(t *testing.T) {
	j := newCluster(t).withJail()
	j.fill()
	j.controller()
	login := j.podOnFUSE("jail:"+lab.JailDir, "--jail "+lab.JailDir)
	login.addAlice()
	contains(t, j.survivesAnOutage(login, "jail", lab.JailDir), "not-ready", lab.JailDir+", stalled", "ready 503")
}

// useUpPIDs takes every process id that is or becomes free, and stalls the jail, until there is a file /shared/enough.
const useUpPIDs = `perl -e '
sub fill { while (defined(my $child = fork)) { if (!$child) { sleep 600; exit } push @children, $child } }
fill; kill STOP => $ARGV[0];
until (-e "/shared/enough") { fill; select undef, undef, undef, 0.01 }
kill KILL => @children; 1 while wait > 0; kill CONT => $ARGV[0]' $(cat /run/bindfs-jail)`

func TestAStalledJailAtTheLimitOfProcessIDs(t *testing.T) {
	j := newCluster(t).withJail()
	j.fill()
	j.controller()
	login := j.podOnFUSE("jail:"+lab.JailDir, "--jail "+lab.JailDir, "--pids-limit", "150")
	login.addAlice()
	s := j.connect("cat")
	login.sh("setsid -f " + useUpPIDs + " &>/dev/null")
	j.laptop.awaitMetric(`sagent_volume_stalled{path="`+lab.JailDir+`"}`, "== 1")
	// Every poll of the daemon's comes round in this time, and many callers at once ask for threads too.
	j.laptop.sh(`while ((SECONDS < 20)); do for _ in {1..8}; do curl -fs login:8080/metrics >/dev/null & done; curl -fs login:8080/livez; wait; sleep 0.5; done; touch /shared/enough`)
	login.awaitStatus(`"state":"ready","ready":true`)
	lacks(t, login.log(), "newosproc", "must be mounted again")
	s.isAlive()
	j.laptop.sh(aliceRuns("sinfo"))
}
