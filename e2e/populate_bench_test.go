//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"testing"
)

// BenchmarkPopulate copies from the container's own files to a volume, as the
// jail image does. populate flushes before it writes the marker and its peers do
// not, so it compares like with like twice: all with a flush, and all without.
func BenchmarkPopulate(b *testing.B) {
	const rounds = 7
	pod := jailImage(b)
	contenders := []struct {
		name, command   string
		copied, flushed []float64
	}{
		{name: "sagent", command: "sagent jail populate --from /debian --to"},
		{name: "sagent-unflushed", command: "sagent jail populate --no-flush --from /debian --to"},
		{name: "cp", command: "cp -a /debian/."},
		{name: "rsync", command: "rsync -aHAX /debian/"},
	}
	for round := range rounds {
		for turn := range contenders {
			c := &contenders[(round+turn)%len(contenders)]
			// No copy is deleted before the end, since ext4 is slow to reuse inodes.
			text := pod.sh(fmt.Sprintf(`to=/shared/%s-%d; mkdir $to
				tar -cf - /debian 2>/dev/null | wc -c >/dev/null; sync -f $to
				start=$EPOCHREALTIME; %s $to >/dev/null 2>&1; copied=$EPOCHREALTIME; sync -f $to
				echo $start $copied $EPOCHREALTIME`, c.name, round, c.command))
			var start, copied, flushed float64
			_, err := fmt.Sscan(text, &start, &copied, &flushed)
			check(b, err)
			c.copied, c.flushed = append(c.copied, copied-start), append(c.flushed, flushed-start)
		}
	}
	pod.differsOnlyByAdditions("/shared/sagent-0")

	b.ReportMetric(0, "ns/op")
	for unit, script := range map[string]string{"files": "find /debian | wc -l", "MiB": "du -sm /debian | cut -f1"} {
		n, err := strconv.ParseFloat(pod.sh(script), 64)
		check(b, err)
		b.ReportMetric(n, unit)
	}
	ours, hasty, cp, rsync := contenders[0], contenders[1], contenders[2], contenders[3]
	for kind, times := range map[string][3][]float64{
		"flushed": {ours.flushed, cp.flushed, rsync.flushed}, "unflushed": {hasty.copied, cp.copied, rsync.copied},
	} {
		for i, name := range []string{"sagent", "cp", "rsync"} {
			b.Logf("%s, %s: %.2f", name, kind, times[i])
			b.ReportMetric(median(times[i]), name+"-"+kind+"-s")
		}
		ratio := min(median(times[1]), median(times[2])) / median(times[0])
		b.ReportMetric(ratio, kind+"-times-faster")
		if ratio < 1.5 {
			b.Errorf("%s, populate is %.2f times as fast as the faster of cp and rsync; the target is 1.5", kind, ratio)
		}
	}
}
