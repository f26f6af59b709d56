package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sagent/internal/cpuset"
	"sagent/taskinfo/internal/binding"
)

// OfNode lists the codes that Node can return.
var OfNode = []string{CPUsShared, CoreShared, GPUShared, QuotaLow}

// Node returns what the tasks of one step do to each other on one node. machine may be nil.
func Node(machine *binding.Machine, seats []Seat) (findings []binding.Finding) {
	add := func(f *binding.Finding, concerned []Seat) {
		if f == nil {
			return
		}
		f.Ranks = []int{}
		for _, s := range concerned {
			if s.rank >= 0 {
				f.Ranks = append(f.Ranks, s.rank)
			}
		}
		slices.Sort(f.Ranks)
		f.Ranks = slices.Compact(f.Ranks)
		findings = append(findings, *f)
	}
	crowds := linked(alone(seats), func(cpus cpuset.Set) cpuset.Set { return cpus })
	for _, c := range crowds {
		add(cpusShared(c, len(seats)), c.seats)
	}
	if machine != nil {
		for _, c := range linked(crowds, machine.CoresOf) {
			add(coreShared(c, len(seats)), c.seats)
		}
	}
	byGPU := map[string][]Seat{}
	for _, s := range seats {
		if s.gpu != "" {
			byGPU[s.gpu] = append(byGPU[s.gpu], s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byGPU)) {
		add(gpuShared(byGPU[name], len(seats)), byGPU[name])
	}
	add(quotaLow(seats, crowds), seats)
	return findings
}

func who(seats []Seat) string {
	if seats[0].worker {
		return Count(len(seats), "worker")
	}
	return Count(len(seats), "rank")
}

// oneTask reports whether these are one task's workers, which srun cannot place.
func oneTask(seats []Seat) bool {
	return !slices.ContainsFunc(seats, func(s Seat) bool { return !s.worker || s.rank != seats[0].rank })
}

// launchFor returns how these seats were started, on a node that has this many in all, and the most CPUs that one needs.
func launchFor(seats []Seat, all int) (l launch, need int) {
	l = seats[0].launch
	for _, s := range seats {
		need, l.machine = max(need, s.need), cmp.Or(l.machine, s.launch.machine) // an incomplete record has none
	}
	l.tasks = max(l.tasks, all)
	return l, need
}

func cpusShared(c crowd, all int) *binding.Finding {
	if len(c.seats) < 2 {
		return nil
	}
	need, has := 0, c.cpus.Len()
	for _, s := range c.seats {
		need += s.need
	}
	floating := c.parts == 1 && has >= need
	message := fmt.Sprintf("%s compete for %s.", who(c.seats), Count(has, "CPU"))
	if c.parts > 1 {
		message = who(c.seats) + " have CPUs in common."
	}
	if floating {
		message = fmt.Sprintf("%s float over the same %d CPUs, with room for each.", who(c.seats), has)
	}
	l, each := launchFor(c.seats, all)
	fix := l.ownCores(each)
	// Ranks that float under mpirun have its `--bind-to none` already.
	if oneTask(c.seats) && !l.mpirun || l.mpirun && floating {
		l.mpirun, l.batch = false, false
		r := l.fit(each)
		fix = fmt.Sprintf("Let srun start each worker as a task, with `--ntasks-per-node=%d --cpus-per-task=%d --cpu-bind=cores`.", r.tasks, r.cpus) + l.limits(r)
	}
	return noteIf(floating, warning(CPUsShared, message, fix))
}

func coreShared(c crowd, all int) *binding.Finding {
	if c.parts < 2 {
		return nil
	}
	l, each := launchFor(c.seats, all)
	r := l.fit(each)
	fix := "Pass srun `--ntasks-per-core=1 " + r.flags() + " --cpu-bind=cores`." + l.limits(r)
	if l.mpirun || l.batch {
		fix = l.ownCores(each)
	}
	return warning(CoreShared, "Ranks sit on sibling hyperthreads of one core.", fix)
}

func gpuShared(seats []Seat, all int) *binding.Finding {
	if len(seats) < 2 {
		return nil
	}
	l, _ := launchFor(seats, all)
	message, fix := who(seats)+" have the same single GPU.", l.ownGPUs()
	switch {
	case !oneTask(seats) || l.mpirun:
	case l.gpus() > 0 && all > l.gpus():
		fix = fmt.Sprintf("Lower the workers on a node to its %s, ask for one GPU for each, and leave CUDA_VISIBLE_DEVICES to Slurm.", Count(l.gpus(), "GPU"))
	default:
		fix = fmt.Sprintf("Pass %s `--gpus-per-task=%d`, and leave CUDA_VISIBLE_DEVICES to Slurm.", l.command(), len(seats))
	}
	if seats[0].amd {
		fix = strings.ReplaceAll(fix, "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES")
	}
	unsure := seats[0].vague && len(seats) == 2
	if unsure {
		message = "2 ranks may have the same single GPU, but Soperator's script drops the zeros that would tell."
	}
	return noteIf(unsure || seats[0].sharing, warning(GPUShared, message, fix))
}

func quotaLow(seats []Seat, crowds []crowd) *binding.Finding {
	// The quota itself may have left some of the records incomplete.
	first := slices.IndexFunc(seats, func(s Seat) bool { return s.quota > 0 })
	if first < 0 {
		return nil
	}
	s, used := seats[first], 0
	for _, c := range crowds {
		used += c.cpus.Len()
	}
	if len(seats) == 1 && s.handed > 0 { // the other ranks are taken to be like this one
		used *= cmp.Or(s.peers, s.handed)
	}
	if s.handed > 0 { // tasks that are not bound see more CPUs than they were given
		used = min(used, s.handed)
	}
	if s.quota >= float64(used) {
		return nil
	}
	// Pods often leave a sliver of the node to the system.
	return noteIf(!s.inSlurm || s.quota >= 0.95*float64(used), warning(QuotaLow,
		fmt.Sprintf("A cgroup quota of %.4g throttles the %s in use on the node.", s.quota, Count(used, "CPU")),
		fmt.Sprintf("Ask an admin to raise the pod's CPU limit to %d, or use at most %s on each node.", used, Count(max(1, int(s.quota)), "CPU"))))
}
