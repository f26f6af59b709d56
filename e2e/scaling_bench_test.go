//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"testing"
)

func (n node) number(script string) float64 {
	n.t.Helper()
	value, err := strconv.ParseFloat(n.sh(script), 64)
	check(n.t, err)
	return value
}

// BenchmarkRequestsAtOnce measures PID 1's CPU in a pod with 3,000 processes.
func BenchmarkRequestsAtOnce(b *testing.B) {
	const rounds = 5
	login := newCluster(b).login("--health-addr", ":8080")
	login.await("sagent status --ready")
	login.sh("for _ in $(seq 3000); do sleep 1000 >/dev/null 2>&1 & done")
	cost := func(requests int) float64 {
		// The pause outlasts the last scan's use.
		return login.number(fmt.Sprintf(`sleep 8; used() { cat /proc/1/task/*/schedstat | awk '{ sum += $1 } END { printf "%%.0f", sum / 1000 }'; }
before=$(used); curl -fs --parallel --parallel-immediate --parallel-max 64 'localhost:8080/metrics?[1-%d]' >/dev/null 2>&1; echo $(($(used) - before))`, requests))
	}
	var one, many []float64
	for range rounds {
		one, many = append(one, cost(1)), append(many, cost(64))
	}
	ratio := median(many) / median(one)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(one)/1000, "one-CPU-ms")
	b.ReportMetric(median(many)/1000, "64-CPU-ms")
	b.ReportMetric(ratio, "ratio")
	if ratio > 2 {
		b.Errorf("64 requests at once cost %.1f times as much as one; the target is 2", ratio)
	}
}
