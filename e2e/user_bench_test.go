//go:build e2e

package e2e

import (
	"crypto/ed25519"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// secondsOf runs a script, and returns the seconds that its part after `start` took.
func secondsOf(pod node, script string) float64 {
	pod.t.Helper()
	text := pod.sh(`start() { began=${EPOCHREALTIME/./}; }; { ` + script + "\n" + `} </dev/null >/dev/null; echo $((${EPOCHREALTIME/./} - began))`)
	micros, err := strconv.ParseFloat(text, 64)
	check(pod.t, err)
	return micros / 1e6
}

// teamFile lists users as the peer makes them: each with a key, sudo and docker.
func teamFile(tb testing.TB, users int) string {
	tb.Helper()
	var text strings.Builder
	text.WriteString("users:\n")
	for i := range users {
		public, _, err := ed25519.GenerateKey(nil)
		check(tb, err)
		key, err := ssh.NewPublicKey(public)
		check(tb, err)
		fmt.Fprintf(&text, "  - name: user%d\n    groups: [sudo, docker]\n    ssh_keys:\n      - %s", i, ssh.MarshalAuthorizedKey(key))
	}
	return text.String()
}

func BenchmarkUsers(b *testing.B) {
	c := newCluster(b)
	ours, theirs := accountsPod(c, "ours"), accountsPod(c, "theirs")
	const peer, key = "/lab/adduser.sh", " /shared/laptop.pub"

	b.Run("one", func(b *testing.B) {
		var sagent, adduser []float64
		for i := range 21 {
			sagent = append(sagent, secondsOf(node{ours.Node, b}, fmt.Sprint("start; createuser one", i, " --with-sudo --with-docker --quiet --ssh-key-file", key)))
			adduser = append(adduser, secondsOf(node{theirs.Node, b}, fmt.Sprint("start; ", peer, " one", i, key)))
		}
		ratio := median(adduser) / median(sagent)
		reportFigures(b, map[string]float64{"sagent-ms": 1000 * median(sagent), "adduser-ms": 1000 * median(adduser), "times-faster": ratio})
		if ratio < 5 {
			b.Errorf("createuser is %.1f times faster than adduser, usermod and ssh-keygen; the target is 5", ratio)
		}
	})

	b.Run("team", func(b *testing.B) {
		ours, theirs := node{ours.Node, b}, node{theirs.Node, b}
		c.file("1000.yaml", teamFile(b, 1000))
		c.file("10000.yaml", teamFile(b, 10000))
		roots := 0
		fresh := func(users int) float64 {
			roots++
			return secondsOf(ours, smallRoot+fmt.Sprintf(
				"jail /team%d; cp /etc/nsswitch.conf /team%[1]d/etc/; sync; start; sagent user apply /cluster/%d.yaml --root /team%[1]d", roots, users))
		}
		// Each large run is held against the small ones on both sides of it, since the machine's speed drifts.
		small := []float64{fresh(1000)}
		var large, growths []float64
		for i := range 3 {
			large, small = append(large, fresh(10000)), append(small, fresh(1000))
			growths = append(growths, 2*large[i]/(small[i]+small[i+1]))
		}
		again := secondsOf(ours, "start; sagent user apply /cluster/10000.yaml --root /team2 | grep Nothing")
		ours.prints("grep -c ^user /team2/etc/passwd; ls /team2/home | wc -l", "10000\n10000")
		// The loop gets slower as the files grow, so one that is cut short and scaled up is flattered.
		const loopLimit, batch = 75, 25
		var loop, made float64
		for ; made < 1000 && loop < loopLimit; made += batch {
			loop += secondsOf(theirs, fmt.Sprintf("start; for i in $(seq %g %g); do %s user$i%s; done", made+1, made+batch, peer, key))
		}
		loop *= 1000 / made
		faster, growth := loop/median(small), median(growths)
		reportFigures(b, map[string]float64{
			"1000-s": median(small), "10000-s": median(large), "10000-again-s": again,
			"loop-s": loop, "loop-users-timed": made, "times-faster": faster, "growth": growth,
		})
		if faster < 50 {
			b.Errorf("1,000 users are made %.0f times faster than in a loop; the target is 50", faster)
		}
		if growth > 12 {
			b.Errorf("10,000 users take %.1f times as long as 1,000; the target is at most 12", growth)
		}
	})

	b.Run("refusals", func(b *testing.B) {
		bomb := "a0: &a0 [x]\n"
		for i := range 40 {
			bomb += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d, *a%[2]d]\n", i+1, i)
		}
		const long = 60 << 20
		seconds := map[string]float64{}
		for name, text := range map[string]string{
			"65MB.csv": strings.Repeat("a\n", 65<<19), "crowd.csv": "name\n" + strings.Repeat("a\n", long/2), "bomb.yaml": bomb + "users: *a40",
			"crowd.yaml": strings.Repeat("- name: a\n", long/10), "crowd.json": "[" + strings.Repeat(`{"name":"a"},`, long/13) + "{}]",
		} {
			c.file(name, text)
			took := secondsOf(node{ours.Node, b}, "start; { sagent user apply /cluster/"+name+" 2>&1 || true; } | grep -E 'larger than|more than'")
			if seconds[name+"-s"] = took; took > 5 {
				b.Errorf("%s is refused after %.1f s; the target is 5", name, took)
			}
		}
		reportFigures(b, seconds)
	})
}

func reportFigures(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
