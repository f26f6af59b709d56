package taskinfo

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"sagent/taskinfo/internal/summary"
)

func TestOneMistakeIsOneFinding(t *testing.T) {
	var lines, records strings.Builder
	const eight = "0A,2A,3A,5D,9A,A0,BA,DB"
	for rank := range 1024 {
		lines.WriteString(short(fmt.Sprintf("n%d %d %d %s %[2]d", rank/8, rank, rank%8, eight)))
	}
	var tasks []string
	for rank := range 24 {
		tasks = append(tasks, fmt.Sprintf("%d SLURMD_NODENAME=n%d SLURM_GPUS_ON_NODE=8 CUDA_VISIBLE_DEVICES=%d", rank%8*14, rank/8, rank))
	}
	records.WriteString(strings.Join(full(t, server(), tasks...), ""))
	for log, want := range map[string]string{lines.String(): "1024 cuda-visible-devices-invalid:8-1023", records.String(): "24 cuda-visible-devices-invalid:8-23"} {
		if got, text := outline(summaryOf(t, log)), summarize(t, log, Table); got != want || strings.Count(text, "\n") > 40 {
			t.Errorf("got %.200s, want %s, in\n%.4000s", got, want, text)
		}
	}
}

func TestAFoldedFixSuitsEveryRank(t *testing.T) {
	log := strings.Join(full(t, machine(1, 8, 1), "0-2 OMP_NUM_THREADS=64", "3 OMP_NUM_THREADS=64", "4-5 OMP_NUM_THREADS=64"), "")
	if s := summaryOf(t, log); outline(s) != "3 threads-exceed-cpus:0-2" || s.Findings[0].Fix != "Set `OMP_NUM_THREADS=1`." {
		t.Errorf("got %+v", s.Findings)
	}
}

// Each of these short lines describes something large.
func TestWhatASummaryHoldsGrowsWithTheLog(t *testing.T) {
	for name, line := range map[string]func(i int) string{
		"missing ranks": func(i int) string { return short(fmt.Sprintf("a 16000000 %d-%d", i%100, 100+i/100)) },
		"large machines": func(i int) string {
			return fmt.Sprintf(`{"schema":1,"node":"n%d","job":1,"rank":%[1]d,"gpu_source":"none","cpus":"0","machine":{"cores":[{"cpus":"0-%d","threads":[0]}]}}`+"\n", i, 8191-i)
		},
	} {
		var log []io.Reader
		size := 0
		for i := range 2000 {
			log, size = append(log, strings.NewReader(line(i))), size+len(line(i))
		}
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		b := summary.NewBuilder(summary.Options{})
		check(t, b.Read(name, io.MultiReader(log...)))
		s, err := b.Finish()
		check(t, err)
		runtime.GC()
		runtime.ReadMemStats(&after)
		if held := int(after.HeapAlloc) - int(before.HeapAlloc); s.Tasks != 2000 || held > 10<<20+100*size {
			t.Errorf("%s: %d tasks in %d bytes hold %d", name, s.Tasks, size, held)
		}
		if text := reportOf(&s, Table).Text; strings.Count(text, "\n") > 200 {
			t.Errorf("%s: the table has %d lines", name, strings.Count(text, "\n"))
		}
		runtime.KeepAlive(b)
	}
}
