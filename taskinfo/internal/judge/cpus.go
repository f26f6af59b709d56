package judge

import (
	"fmt"
	"slices"

	"sagent/internal/english"
	"sagent/taskinfo/internal/binding"
)

func fewerCPUs(t *binding.Task) *binding.Finding {
	has, asked := t.CPUs.Len(), binding.Value(t.CPUsPerTask)
	if has == 0 || has >= asked || t.OMPPinned {
		return nil
	}
	return warning(FewerCPUs, fmt.Sprintf("The task has %s but asked for %d.", english.Count(has, "CPU"), asked), launchOf(t).ownCores(asked))
}

func spansNUMA(t *binding.Task) *binding.Finding {
	if t.Machine == nil || len(t.NUMANodes) < 2 {
		return nil
	}
	// A task with one thread of each core needs room for its cores, not only for its CPUs.
	if !slices.ContainsFunc(t.Machine.NUMA, func(n binding.NUMANode) bool {
		return t.CPUs.Len() <= n.CPUs.Len() && t.Cores.Len() <= t.Machine.CoresOf(n.CPUs).Len()
	}) {
		return nil
	}
	l := launchOf(t)
	fix := "Pass " + l.command() + " `--exclusive --distribution=block:block`, with a --cpus-per-task that divides a NUMA node's CPUs."
	if l.mpirun {
		fix = bindToNone + " to leave the placing to the kernel, or start the ranks with srun."
	}
	return warning(SpanNUMA, fmt.Sprintf("The task's %d CPUs lie in %d NUMA nodes, but would fit in one.", t.CPUs.Len(), len(t.NUMANodes)), fix)
}

func tooManyThreads(t *binding.Task) *binding.Finding {
	has, threads := t.CPUs.Len(), binding.Value(t.OMPThreads)
	if has == 0 || threads <= has || t.OMPPinned {
		return nil
	}
	return warning(TooManyThreads, fmt.Sprintf("OMP_NUM_THREADS starts %d threads on %s.", threads, english.Count(has, "CPU")),
		fmt.Sprintf("Set `OMP_NUM_THREADS=%d`", has)+orMoreCPUs(t, threads))
}

func tooManyProcesses(t *binding.Task) *binding.Finding {
	has := t.CPUs.Len()
	if has == 0 || t.BusyProcesses <= has {
		return nil
	}
	return warning(CPUsShared, fmt.Sprintf("%d busy processes of one task compete for %s.", t.BusyProcesses, english.Count(has, "CPU")),
		fmt.Sprint("Lower the task's processes to ", has)+orMoreCPUs(t, t.BusyProcesses))
}

// orMoreCPUs ends a sentence, with a way to give the task this many CPUs if there is one.
func orMoreCPUs(t *binding.Task, cpus int) string {
	l := launchOf(t)
	switch r := l.fit(cpus); {
	case l.mpirun:
		return ", or pass mpirun `--bind-to none`." + l.mpirunLimits(cpus)
	case r.whole() && !l.overcommit:
		return ", or pass " + l.command() + " `" + r.flags() + "`." + l.limits(r)
	}
	return "."
}

func memlockLow(t *binding.Task) *binding.Finding {
	if t.Machine == nil || len(t.Machine.RDMA) == 0 || t.Memlock == nil {
		return nil
	}
	command := launchOf(t).command()
	fix := "Pass " + command + " `--propagate=NONE`, since the limit comes from where " + command + " was started."
	if t.MemlockHard != nil {
		fix = "Ask an admin to start slurmd under `ulimit -l unlimited`, and pass " + command + " `--propagate=NONE`."
	}
	return warning(MemlockLow, fmt.Sprintf("RDMA needs locked memory, and the task may lock only %s.", Size(*t.Memlock)), fix)
}
