package taskinfo

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// BenchmarkSummarize is for profiles. The targets are in e2e.
func BenchmarkSummarize(b *testing.B) {
	records := training(b)[:8]
	for name, line := range map[string]func(rank int) string{
		"five-fields": func(rank int) string {
			return short(fmt.Sprintf("worker-%d %d %d-%d %02X 0", rank/8, rank, rank%8*14, rank%8*14+13, 16+rank%8))
		},
		// Each node's GPUs have UUIDs of their own. The lengths stay, and with them the pieces.
		"JSON": func(rank int) string {
			return strings.NewReplacer(`"worker-0","job":41`, fmt.Sprintf(`"w%08d","job":4`, rank/8), "444444444444", fmt.Sprintf("%012d", rank/8),
				fmt.Sprintf(`"rank":%d,"local_rank":0,`, rank%8), fmt.Sprintf(`"rank":%16d,`, rank)).Replace(records[rank%8])
		},
	} {
		for _, ranks := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(name, "/", ranks), func(b *testing.B) {
				var log bytes.Buffer
				for rank := range ranks {
					log.WriteString(line(rank))
				}
				b.ReportAllocs()
				for b.Loop() {
					r, err := Summarize([]string{"-"}, bytes.NewReader(log.Bytes()), JSON)
					if check(b, err); !strings.Contains(r.Text, fmt.Sprintf(`"tasks":%d,"node_count":%d,`, ranks, ranks/8)) {
						b.Fatalf("got %.300s", r.Text)
					}
				}
			})
		}
	}
}
