//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"sagent/e2e/lab"
)

const (
	ours   = "sagent daemon --controller controller"
	theirs = "supervisord -c /lab/supervisord.conf"

	startRuns = 15
	// idleTime takes in one of the daemon's config refreshes, which come once a minute.
	idleTime = 70 * time.Second
)

// benchPod is one container in which both supervisors take turns, with the
// same key and host key ready for them.
func benchPod(b *testing.B) node {
	b.Helper()
	c := newCluster(b)
	c.controller()
	pod := c.adopt(c.Start(b.Context(), lab.Spec{
		Name: "pod", Flags: []string{"--cap-add", "SYS_CHROOT,SYS_PTRACE"}, Command: []string{"tini", "--", "sleep", "infinity"},
	}))
	pod.sh("install -o slurm -m 600 /cluster/slurm.key /etc/slurm/; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key")
	return pod
}

type reading struct{ startMicros, rssKiB, pssKiB, cpuNanos float64 }

func measure(pod node, command string, idle time.Duration) (r reading) {
	pod.t.Helper()
	text := pod.sh(fmt.Sprintf("/lab/stopwatch.sh %d %s", int(idle.Seconds()), command))
	if n, err := fmt.Sscan(text, &r.startMicros, &r.rssKiB, &r.pssKiB, &r.cpuNanos); n == 0 || (idle > 0 && err != nil) {
		pod.t.Fatalf("cannot read %q: %v", text, err)
	}
	return r
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkStartToFirstSinfo(b *testing.B) {
	pod := benchPod(b)
	var sagent, supervisord []float64
	for range startRuns {
		sagent = append(sagent, measure(pod, ours, 0).startMicros)
		supervisord = append(supervisord, measure(pod, theirs, 0).startMicros)
	}
	ratio := median(supervisord) / median(sagent)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(sagent)/1000, "sagent-ms")
	b.ReportMetric(median(supervisord)/1000, "supervisord-ms")
	b.ReportMetric(ratio, "times-faster")
	if ratio < 10 {
		b.Errorf("the daemon starts %.1f times faster than supervisord; the target is 10", ratio)
	}
}

func BenchmarkIdle(b *testing.B) {
	pod := benchPod(b)
	sagent, supervisord := measure(pod, ours, idleTime), measure(pod, theirs, idleTime)
	share := func(r reading) float64 { return 100 * r.cpuNanos / float64(idleTime) }
	b.ReportMetric(0, "ns/op")
	for name, r := range map[string]reading{"sagent": sagent, "supervisord": supervisord} {
		b.ReportMetric(r.rssKiB/1024, name+"-RSS-MiB")
		b.ReportMetric(r.pssKiB/1024, name+"-PSS-MiB")
		b.ReportMetric(share(r), name+"-CPU-%")
	}
	ratio := sagent.rssKiB / supervisord.rssKiB
	b.ReportMetric(ratio, "RSS-ratio")
	if ratio > 0.5 {
		b.Errorf("the daemon has %.2f of supervisord's memory; the target is at most half", ratio)
	}
	if share(sagent) > 0.25 {
		b.Errorf("the idle daemon uses %.2f%% of a CPU; the target is at most 0.25%%", share(sagent))
	}
}

// BenchmarkRecovery times each fault from just before it is fixed, so the
// figure includes the controller's own start and Podman's delays.
func BenchmarkRecovery(b *testing.B) {
	for _, scenario := range recoveries {
		b.Run(scenario.name, func(b *testing.B) {
			r := scenario.cause(newCluster(b))
			began := time.Now()
			r.fix()
			r.login.await(r.works)
			took := time.Since(began)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took.Seconds(), "s")
			if took > 5*time.Second {
				b.Errorf("Slurm worked again after %s; the target is 5s", took)
			}
		})
	}
}
