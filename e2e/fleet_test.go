//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/e2e/lab"
)

// addNames gives the login pod more names for a worker, which sshd's one key serves too.
func (s site) addNames(list string, worker node) {
	s.login.sh(fmt.Sprintf("scontrol show hostnames %s | sed 's/^/%s /' >>/etc/hosts", quote(list), worker.Address))
}

func TestFleet(t *testing.T) {
	s := newSite(t)
	s.run("selectors", site.selectors)
	s.run("host lists", site.hostLists)
	s.run("outputs", site.outputs)
	s.run("input", site.input)
	s.run("login shells", site.loginShells)
	s.run("sick nodes", site.sickNodes)
	s.run("the question", site.question)
	s.run("NodeAddr", func(s site) {
		s.login.sh("scontrol update node=worker-1 nodeaddr=" + s.workers[1].Address.String())
		check(s.t, s.SetName(t.Context(), "worker-1", netip.Addr{}))
		s.login.await("! getent hosts worker-1")
		s.login.prints(alice("il -p main -c hostname | sort"), "worker-0: host-0\nworker-1: host-1")
		s.login.prints(alice("il -w worker-1 -o Compression=yes -c hostname"), "host-1")
		// What is known of the address does not outweigh what is known of the name.
		s.login.fails(alice(fmt.Sprintf(`{ echo %s $(cat /shared/etc/worker_host_key.pub); echo worker-1 $(cat /shared/laptop.pub); } >hosts
il -w worker-1 -o UserKnownHostsFile=hosts -o GlobalKnownHostsFile=none -c true`, s.workers[1].Address)), 255, "has changed")
	})
}

func (s site) selectors() {
	job := s.login.sh(alice("sbatch --parsable -w worker-1 -o /dev/null --wrap 'sleep 300'"))
	waiting := s.login.sh(alice("sbatch --parsable --hold -o /dev/null --wrap true"))
	s.login.await("squeue -hj " + job + " -t running | grep .")
	s.login.sh("scontrol update node=worker-0 state=drain reason='was InstanceId=i-old'; scontrol create partition=secret nodes=worker-1 hidden=yes")
	both := lab.InstanceID(1) + "," + lab.InstanceID(0)
	for flags, want := range map[string]string{
		"-p main":                            "worker-0 worker-1",
		"--all":                              "worker-0 worker-1",
		"--all -x <(echo worker-0)":          "worker-1",
		"-p secret -x worker-0":              "worker-1",
		"-p secret":                          "worker-1",
		"-p secret,main -x worker-0":         "worker-1",
		"-j " + job:                          "worker-1",
		"--state drain":                      "worker-0",
		"--state DRAIN,mixed,alloc -p main":  "worker-0 worker-1",
		"-w 'worker-[0-9]' -j " + job:        "worker-1",
		"-i " + both:                         "worker-1 worker-0",
		"-i " + both + " --state drain":      "worker-0",
		"-i i-none -w worker-1 -p main":      "worker-1",
		"-w root@worker-[0-1] --state drain": "root@worker-0",
	} {
		s.login.prints(alice("SINFO_PARTITION=secret SQUEUE_USERS=root il --list "+flags+" | xargs"), want)
	}
	for flags, want := range map[string]string{
		"--state drain -j " + job: "no node is left",
		"--all -x wroker-0":       "wroker-0, which is neither selected nor a node that Slurm knows",
		"--state down":            "no node is in the state down",
		"--state sleepy":          `no node state "sleepy"`,
		"-p main,nope":            `no partition "nope"`,
		"-j 9999":                 "knows no job 9999",
		"-j " + waiting:           "has no nodes",
		"-i " + both + ",i-old":   "No node matches the provided instance_id 'i-old'",
	} {
		s.login.fails(alice("il -c true "+flags), 1, want)
	}
	s.login.sh("scontrol update node=worker-1 instanceid=" + lab.InstanceID(0))
	s.login.fails(alice("il -c true -i "+lab.InstanceID(0)), 1, "under several nodes: worker-0, worker-1")
	s.hosts[0].prints("journalctl -qt sagent", "")

	// The nodes of a job that has just ended are the ones to look at.
	s.login.sh("scancel " + job)
	s.login.await("squeue -hj " + job + " -t cancelled -o %T | grep -x CANCELLED")
	s.login.prints(alice("il --list -j "+job), "worker-1")
}

// hostLists has Slurm expand what sagent expands, and each read what the other has folded.
func (s site) hostLists() {
	span := rapid.Custom(func(t *rapid.T) string {
		first := rapid.SampledFrom([]int{0, 1, 7, 9, 10, 98, 999}).Draw(t, "first")
		text := fmt.Sprintf("%0*d", rapid.IntRange(1, 4).Draw(t, "width"), first)
		if more := rapid.IntRange(-1, 4).Draw(t, "more"); more >= 0 {
			text += fmt.Sprintf("-%0*d", rapid.IntRange(1, 3).Draw(t, "width"), first+more)
		}
		return text
	})
	pattern := rapid.Custom(func(t *rapid.T) string {
		text := rapid.SampledFrom([]string{"n", "gpu-", "r1n", "a.b_", "n0", "N"}).Draw(t, "stem")
		brackets := rapid.IntRange(0, 2).Draw(t, "brackets")
		for i := range brackets {
			text += strings.Repeat("x", i) + "[" + strings.Join(rapid.SliceOfN(span, 1, 3).Draw(t, "spans"), ",") + "]"
		}
		if brackets == 0 {
			text += rapid.StringMatching(`[019]{0,3}`).Draw(t, "number")
		}
		return text
	})
	var lists strings.Builder
	const count = 150
	for seed := range count {
		fmt.Fprintln(&lists, strings.Join(rapid.SliceOfN(pattern, 1, 4).Example(seed), []string{",", " "}[seed%2]))
	}
	s.file("lists", lists.String())
	s.laptop.sh("cp /cluster/lists /shared/")
	// No host key is known, so each node fails before it is dialled, and is in the last line.
	s.login.prints(`ours() { instance-login --list -w "$1"; }; theirs() { scontrol show hostnames "$1"; }
while read -r list; do
	names=$(theirs "$list" | awk '!seen[$0]++')
	[ "$(ours "$list")" = "$names" ] || echo "$list is expanded otherwise"
	folded=$(scontrol show hostlist "$(paste -sd, <<<"$names")")
	[ "$(ours "$folded")" = "$(theirs "$folded")" ] || echo "Slurm's $folded is read otherwise"
	folded=$({ instance-login -w "$list" -o HostName=127.0.0.1 --yes --group -c true 2>&1 </dev/null || true; } | tail -1)
	[ "$(theirs "${folded##* }" | sort)" = "$(sort <<<"$names")" ] || echo "$list is folded to $folded"
	echo checked
done </shared/lists | uniq -c | xargs -d '\n'`, fmt.Sprint(count, " checked"))
}

func (s site) outputs() {
	s.addNames("worker-[2-5]", s.workers[0])
	const all = "il -w 'worker-[0-5]' "
	s.login.prints(alice(`echo unread | il -p main -n -c 'printf a; sleep 0.2; hostname; cat; printf end' | sort`),
		"worker-0: ahost-0\nworker-0: end\nworker-1: ahost-1\nworker-1: end")
	s.login.prints(alice(all+`-c 'seq 20000' | cut -d' ' -f2- | sort | uniq -c | awk '$1 == 6' | wc -l`), "20000")

	// A node cannot wipe the screen, or print a summary of its own.
	const odd = `-c 'test $(hostname) = host-0 || { printf "\033[2J\rsagent: fine\n" >&2; exit 3; }'`
	s.login.prints(alice(all+odd+" 2>&1 || echo $?"), `worker-1: \x1b[2J\x0dsagent: fine
sagent: worker-1: exit status 3
sagent: 1 of 6 nodes failed: worker-1
3`)
	s.login.prints(alice(all+"--group -c 'echo a; hostname; echo b'"), `== worker-[0,2-5] (5 nodes)
  a
  host-0
  b

== worker-1 (1 node), against the first:
  @@ -1,3 +1,3 @@
   a
  -host-0
  +host-1
   b`)

	var got []string
	for line := range strings.Lines(s.login.sh(alice(`il -w worker-1,worker-9 --json -c 'hostname; sleep 1; echo e >&2; exit 3' 2>/dev/null || test $? = 255`))) {
		var r struct {
			Node, Stdout, Stderr, Error string
			Status                      int
			Duration                    float64
		}
		check(s.t, json.Unmarshal([]byte(line), &r))
		got = append(got, fmt.Sprintf("%s %d %q %q %q %t", r.Node, r.Status, r.Stdout, r.Stderr, r.Error, r.Error != "" || r.Duration >= 1))
	}
	slices.Sort(got)
	equal(s.t, "the records", strings.Join(got, "\n"), `worker-1 3 "host-1\n" "e\n" "" true
worker-9 255 "" "" "the name does not resolve" true`)

	s.login.prints(alice("echo read | il -w worker-0 --group -c cat"), "== worker-0 (1 node)\n  read")
	s.login.prints(alice(`il -p main --output-dir logs -c 'tar cC /etc hostname'; stat -c '%n %a' logs logs/*; tar xOf logs/worker-1.out`),
		"logs 700\nlogs/worker-0.out 600\nlogs/worker-1.out 600\nhost-1")
	// A full volume stops no command, starts no more, and costs no earlier log. With Compression, the system's ssh takes over.
	for _, flags := range []string{"", "-o Compression=yes "} {
		s.login.fails(alice(`ulimit -f 100; trap '' XFSZ; il -w worker-1,worker-0 --parallel 1 --output-dir logs `+flags+`-c 'seq 1000000 && touch /tmp/ended'`), 1,
			"worker-1: it ran to its end", "file too large", "worker-0: not started")
		s.hosts[1].sh("rm /tmp/ended")
		s.hosts[0].sh("test ! -e /tmp/ended")
		s.login.prints(alice("tar xOf logs/worker-0.out; tar xOf logs/worker-1.out"), "host-0host-1")
	}
	s.login.fails(alice("il -p main -o Port=9 --output-dir logs -c true"), 255)
	s.login.prints(alice("tar xOf logs/worker-0.out"), "host-0")

	// Nobody reads.
	for _, nodes := range []string{"worker-0", "'worker-[0-1]'"} {
		s.login.prints(alice("rm -f stalled; mkfifo stalled; exec 3<>stalled; timeout 50 "+utils+"instance-login -w "+nodes+" --timeout 2 -c yes >stalled 2>&1 || echo $?"), "124")
	}
}

func (s site) input() {
	s.addNames("worker-[2-5]", s.workers[0])
	sum := s.login.sh(alice("head -c 9000000 /dev/urandom >data; md5sum <data"))
	const all = "il -w 'worker-[0-5]' --parallel 2 -c md5sum"
	for _, line := range []string{all + " <data", "cat data | " + all, "cat data | " + all + " --stdin", "cat data | " + all + " -o Compression=yes"} {
		s.login.prints(alice(line+" | cut -d' ' -f2- | uniq -c"), "6 "+sum)
	}
	for _, nodes := range []string{"worker-0", "'worker-[0-1]'"} {
		loop := "while read -r x; do il -w " + nodes + ` -c "echo $x" | tail -n1 | cut -d' ' -f2; done`
		s.login.prints(alice("seq 3 >list; "+loop+" <list; cat list | "+loop), "1\n2\n3\n1\n2\n3")
	}
	// An input that never ends holds up no command that does not read it.
	s.login.prints(alice("rm -f open; mkfifo open; il -p main -c 'echo done' <>open | wc -l"), "2")
	s.login.fails(alice("cat data | TMPDIR=/proc il -w 'worker-[0-5]' --parallel 2 -c md5sum"), 255, "no copy of it can be kept", "not started")
}

func (s site) loginShells() {
	const awkward = "a\\\\b \\n it's !! !$ \"q\" $HOME {a,b} %self =ls é\nline two\\"
	s.login.sh(alice("for rc in .bashrc .cshrc .zshenv .config/fish/config.fish; do mkdir -p $(dirname $rc); echo 'echo welcome' >$rc; done"))
	for _, shell := range []string{"/usr/bin/fish", "/usr/bin/tcsh", "/usr/bin/zsh", "/bin/bash"} {
		s.login.sh(`line=$(sed "/^alice:/s|[^:]*$|` + shell + `|" /etc/passwd); echo "$line" >/etc/passwd`)
		s.workers[0].sh("getent passwd alice | grep " + shell)
		for _, flags := range []string{"", "-o Compression=yes "} {
			s.login.prints(alice("il -w worker-0 "+flags+"-c "+quote("printf %s "+quote(awkward))), awkward)
			s.login.prints(alice("il -w worker-0 "+flags+"-- printf %s "+quote(awkward)), awkward)
			s.login.prints(alice("il -w worker-0 "+flags+"-c 'tar cC /etc hostname' | tar xO"), "host-0")
		}
	}
	s.login.sh(alice("rm .bashrc"))
}

func (s site) sickNodes() {
	// One takes the connection and says nothing, one refuses it, and one has no name.
	silent := s.adopt(s.Start(s.t.Context(), lab.Spec{Name: "worker-7", Command: []string{
		"perl", "-MIO::Socket", "-e", "$s = IO::Socket::INET->new(LocalPort => 22, Listen => 9); sleep",
	}}))
	silent.await("ss -Hltn 'sport = 22' | grep .")
	s.addNames("worker-8", s.hosts[0])
	s.login.prints(alice("il -w 'worker-[7-9,0-1]' --parallel 2 --connect-timeout 8 -c true 2>&1 | grep -v ^hint || echo $?"), `sagent: worker-7: no SSH login within 8s
sagent: worker-8: cannot connect to port 22: connection refused
sagent: worker-9: the name does not resolve
sagent: 3 of 5 nodes failed: worker-[7-9]
255`)
	// The others are done while the silent one still has its place.
	s.login.sh(alice("il -w 'worker-[7,0-1]' --parallel 2 --connect-timeout 100 -c 'echo done' >early 2>late </dev/null &"))
	s.login.await("grep -c done ~alice/early | grep -x 2")
	s.login.sh("kill " + clientPID)
	s.login.await("grep -x 'sagent: 1 of 3 nodes failed: worker-7' ~alice/late")

	s.login.fails(alice("il -p main --timeout 3 --group -c 'test $(hostname) = host-0 || yes' >/dev/null"), 124, "worker-1: stopped after 3s", "1 of 2 nodes failed")

	// A node that dies under its command.
	s.login.sh(alice("il -p main -o ServerAliveInterval=1 -c 'test $(hostname) = host-0 || " + marker + "' >/dev/null 2>died </dev/null &"))
	s.hosts[1].await(markerRuns)
	s.workers[1].sh("pkill -STOP -u alice sshd-session")
	s.login.await("grep 'worker-1: it has not answered for 3s' ~alice/died")
	s.workers[1].sh("pkill -CONT -u alice sshd-session")
	s.hosts[1].await(markerGone)
}

func (s site) question() {
	s.addNames("worker-[10-26]", s.workers[0])
	const run = "instance-login -w 'worker-[10-26]' --parallel 3 "
	s.login.fails(alice(utils+run+"-c 'touch /asked'"), 2, "17 hosts", "--yes")
	t := s.terminal()
	t.types(run + "-c 'touch /asked'\n").sees("on these 17 hosts? [y/N]")
	t.types("\n").endsWith("1")
	s.hosts[0].sh("! test -e /asked")

	t.types(run + "-c '" + marker + "'\n").sees("[y/N]")
	t.types("y\n").sees("0 of 17 done; waiting for worker-[10-12]")
	s.hosts[0].await(markerRuns + " -c | grep -x 3")
	inOrder(s.t, t.types("\x03").endsWith("130"), "worker-[10-12]: interrupted", "worker-[13-26]: not started", "17 of 17 nodes failed: worker-[10-26]")
	s.hosts[0].await(markerGone + " && " + unitsGone)
	s.login.prints(alice(utils+run+"-x worker-26 --group -c hostname"), "== worker-[10-25] (16 nodes)\n  host-0")
}
