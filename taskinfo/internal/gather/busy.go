package gather

import (
	"slices"
	"time"

	"sagent/internal/cpuset"
)

// competing counts the busy processes that have only these CPUs, and is 0 if each has one.
// A process is busy if it runs, or waits for a CPU, at each of several looks.
func competing(family []*treeProcess, cpus cpuset.Set) int {
	const looks, pause = 5, 40 * time.Millisecond
	busy := slices.DeleteFunc(family, func(m *treeProcess) bool { return !m.runnable || m.cpus.Union(cpus) != cpus })
	for range looks {
		if len(busy) <= cpus.Len() {
			return 0
		}
		time.Sleep(pause)
		busy = slices.DeleteFunc(busy, func(m *treeProcess) bool {
			now, _ := parseStat(m.tree.Read(m.dir + "/stat")) // one that has ended is not runnable
			return !now.runnable
		})
	}
	if len(busy) <= cpus.Len() {
		return 0
	}
	return len(busy)
}
