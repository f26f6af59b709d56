package gather

import (
	"slices"
	"time"

	"sagent/internal/cpuset"
)

// busyProcesses counts the busy processes that have only these CPUs, and is 0 if each has one.
// A process is busy if it runs, or waits for a CPU, at each of several samples.
func busyProcesses(processes []*treeProcess, cpus cpuset.Set) int {
	const samples, pause = 5, 40 * time.Millisecond
	busy := slices.DeleteFunc(processes, func(p *treeProcess) bool { return !p.runnable || p.cpus.Union(cpus) != cpus })
	for i := 0; i < samples && len(busy) > cpus.Len(); i++ {
		time.Sleep(pause)
		busy = slices.DeleteFunc(busy, func(p *treeProcess) bool {
			now, _ := parseStat(p.tree.Read(p.dir + "/stat")) // one that has ended is not runnable
			return !now.runnable
		})
	}
	if len(busy) <= cpus.Len() {
		return 0
	}
	return len(busy)
}
