package gather

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"sagent/internal/slurm"
	"sagent/taskinfo/internal/binding"
)

// mostParts is Slurm's limit on the parts of a heterogeneous job.
const mostParts = 128

// addStep adds what Slurm's and the user's variables say.
func addStep(env *environment, part *int, t *binding.Task) {
	t.Job, t.Step, t.LocalRank = env.number("SLURM_JOB_ID"), stepName(env), env.number("SLURM_LOCALID")
	t.StepTasks, t.CPUsOnNode = env.number("SLURM_STEP_NUM_TASKS"), env.number("SLURM_CPUS_ON_NODE")
	t.CPUsPerTask, t.OMPThreads = env.number("SLURM_CPUS_PER_TASK"), env.number("OMP_NUM_THREADS")
	if cpus := fewestCPUs(env.value("SLURM_JOB_CPUS_PER_NODE")); cpus != binding.Value(t.CPUsOnNode) {
		t.JobCPUs = cpus
	}
	t.Overcommit = env.value("SLURM_OVERCOMMIT") == "1"
	t.CUDADeviceOrder = env.text("CUDA_DEVICE_ORDER")
	t.GPUSharing = env.text("SLURM_SHARDS_ON_NODE") != nil || env.text("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") != nil
	if ranks := env.value("SLURM_GTIDS"); ranks != "" {
		t.NodeTasks = new(1 + strings.Count(ranks, ","))
	}
	if ranks := cmp.Or(env.number("OMPI_COMM_WORLD_LOCAL_SIZE"), env.number("MPI_LOCALNRANKS")); ranks != nil {
		t.NodeTasks = ranks
	}
	t.Mpirun = env.text("OMPI_COMM_WORLD_LOCAL_RANK") != nil || env.text("OMPI_COMM_WORLD_RANK") != nil || env.text("MPI_LOCALRANKID") != nil
	// The variables for the job as a whole stay set in a step with --gres=none.
	t.GPUsOnNode = env.number("SLURM_GPUS_ON_NODE")
	if requested := env.value("SLURM_STEP_GPUS") != "" || binding.Value(t.GPUsOnNode) > 0; requested || t.Rank != nil && t.Job != nil {
		t.GPUsRequested = &requested
	}
	t.Part = part
	inAllocationShell := t.Job != nil && t.Step == nil && t.Rank == nil
	if inAllocationShell || t.Part != nil && !askedByPart(env, *t.Part) {
		t.CPUsPerTask = nil
	}
}

// fewestCPUs reads a list such as "72(x2),36". It is 0 for an empty one.
func fewestCPUs(list string) (fewest int) {
	for entry := range strings.SplitSeq(list, ",") {
		entry, _, _ = strings.Cut(entry, "(")
		if n, err := strconv.Atoi(entry); err == nil && n > 0 && (fewest == 0 || n < fewest) {
			fewest = n
		}
	}
	return fewest
}

// askedByPart reports whether SLURM_CPUS_PER_TASK is this part's: srun gives every part that of the last.
func askedByPart(env *environment, part int) bool {
	cpus, suffix := env.value("SLURM_CPUS_PER_TASK"), "_HET_GROUP_"+strconv.Itoa(part)
	asked := strings.Split(env.value("SLURM_TRES_PER_TASK"+suffix), ",")
	// Slurm 23.11 writes a colon.
	return env.value("SLURM_CPUS_PER_TASK"+suffix) == cpus || slices.Contains(asked, "cpu="+cpus) || slices.Contains(asked, "cpu:"+cpus)
}

// pinsThreads reports whether an OpenMP runtime narrows the masks that the process was given.
func pinsThreads(env *environment) bool {
	return slices.ContainsFunc([]string{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}, func(name string) bool {
		return !slices.Contains([]string{"", "false", "none", "disabled"}, strings.ToLower(env.value(name)))
	})
}

func stepName(env *environment) *string {
	switch id := env.value("SLURM_STEP_ID"); {
	case id == "-6", id == "4294967290":
		return new("interactive")
	case id == "-4", id == "4294967292":
		return new("extern")
	case id == "-5", id == "4294967291", // from Slurm 26.05
		id == "" && env.text("SLURM_JOB_ID") != nil && env.text("SLURM_TASK_PID") != nil:
		return new("batch")
	default:
		return binding.Known(id)
	}
}

// part finds the task's part of a heterogeneous job or step. No variable names it.
func (g *gatherer) part(env *environment) *int {
	if part := partByNode(env); part != nil {
		return part
	}
	if part, err := strconv.Atoi(stepdTitle(g.tree, binding.Value(env.number("SLURM_TASK_PID"))).part); err == nil {
		return &part
	}
	return nil
}

func partByNode(env *environment) *int {
	for part := range min(binding.Value(env.number("SLURM_HET_SIZE")), mostParts) {
		// An srun that makes the allocation itself sets only the older name.
		for _, name := range []string{"SLURM_JOB_NODELIST_HET_GROUP_", "SLURM_JOB_NODELIST_PACK_GROUP_"} {
			nodes, _ := slurm.ExpandHosts(env.value(name + strconv.Itoa(part))) // a bad list has none
			if slices.Contains(nodes, env.value("SLURMD_NODENAME")) {
				return &part
			}
		}
	}
	return nil
}
