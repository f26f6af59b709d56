package judge

import (
	"cmp"
	"fmt"

	"sagent/internal/english"
	"sagent/taskinfo/internal/binding"
)

// bindToNone is spelt the same by Open MPI and MPICH.
const bindToNone = "Pass mpirun `--bind-to none`"

// launch is what a fix has to fit: the node, the job, and the program that started the task.
type launch struct {
	machine    *binding.Machine // nil if not known
	tasks      int              // on this node
	jobCPUs    int              // on this node, or 0 if not known
	mpirun     bool
	batch      bool // the task is the batch script
	overcommit bool
}

func launchOf(t *binding.Task) launch {
	return launch{
		machine: t.Machine, tasks: max(1, binding.Value(t.NodeTasks)), jobCPUs: cmp.Or(t.JobCPUs, binding.Value(t.CPUsOnNode)),
		mpirun: t.Mpirun, batch: binding.Value(t.Step) == "batch", overcommit: t.Overcommit,
	}
}

// command is the Slurm command whose flags decide what the task gets.
func (l launch) command() string {
	if l.mpirun || l.batch {
		return "sbatch"
	}
	return "srun"
}

// request is tasks and CPUs that fit on the node.
type request struct {
	tasks, cpus int
	// fewerTasks and fewerCPUs say what had to be lowered to fit.
	fewerTasks, fewerCPUs bool
}

// fit gives each task whole cores, since Slurm binds a part of one unreliably.
// It lowers the CPUs of a task first, and the number of tasks only past one for each core.
func (l launch) fit(cpus int) request {
	if l.machine == nil || len(l.machine.Cores) == 0 {
		return request{tasks: l.tasks, cpus: cpus}
	}
	threads := l.machine.Threads()
	cores := max(1, l.machine.CPUs().Len()/threads)
	r := request{tasks: min(l.tasks, cores)}
	r.cpus = min((cpus+threads-1)/threads, cores/r.tasks) * threads
	r.fewerTasks, r.fewerCPUs = r.tasks < l.tasks, r.cpus < cpus
	return r
}

func (r request) whole() bool { return !r.fewerTasks && !r.fewerCPUs }

func (r request) flags() string {
	if r.fewerTasks {
		return fmt.Sprintf("--ntasks-per-node=%d --cpus-per-task=%d", r.tasks, r.cpus)
	}
	return fmt.Sprint("--cpus-per-task=", r.cpus)
}

// limits returns the sentences that say what must change beside the flags of r, each after a space.
func (l launch) limits(r request) (text string) {
	switch {
	case r.fewerTasks:
		text = fmt.Sprintf(" The node has room for %s, so lower the number of tasks or add nodes.", english.Count(r.tasks, "task"))
	case r.fewerCPUs:
		text = " More CPUs for each task do not fit, so lower the threads that a task starts."
	}
	if l.jobCPUs > 0 && r.tasks*r.cpus > l.jobCPUs && l.command() == "srun" {
		text += fmt.Sprintf(" The job has only %s on the node, so inside sbatch or salloc ask for them there too.", english.Count(l.jobCPUs, "CPU"))
	}
	return text
}

// ownCores is the fix for tasks that should each have this many CPUs to themselves.
func (l launch) ownCores(cpus int) string {
	r := l.fit(cpus)
	switch {
	case l.mpirun:
		return bindToNone + "." + l.mpirunLimits(cpus)
	case l.batch:
		return "Pass sbatch `" + r.flags() + "`, and drop any taskset or numactl." + l.limits(r)
	case l.machine == nil: // nor is it known what they asked for
		return "Pass srun `--cpu-bind=cores`, and drop any --overcommit, taskset or numactl. Lower the number of tasks if a node has fewer cores."
	case l.overcommit:
		return "That is what --overcommit allows. If it is not meant, drop it and pass srun `" + r.flags() + " --cpu-bind=cores`." + l.limits(r)
	}
	return "Pass srun `" + r.flags() + " --cpu-bind=cores`, and drop any --overcommit, taskset or numactl." + l.limits(r)
}

func (l launch) mpirunLimits(cpus int) string {
	if l.jobCPUs == 0 || l.tasks*cpus <= l.jobCPUs {
		return ""
	}
	return fmt.Sprintf(" The job has only %s on the node, so lower the number of ranks or their threads.", english.Count(l.jobCPUs, "CPU"))
}

// ownGPUs is the fix for tasks that should each have a GPU to themselves.
func (l launch) ownGPUs() string {
	gpus := l.gpus()
	switch {
	case l.mpirun:
		return "Leave CUDA_VISIBLE_DEVICES to Slurm, pick each rank's GPU by its local rank, and lower the ranks on a node to the job's GPUs there."
	case l.batch:
		return "Leave CUDA_VISIBLE_DEVICES to Slurm."
	case gpus == 0:
		return "Pass srun `--gpus-per-task=1`, or as many as a task uses, and leave CUDA_VISIBLE_DEVICES to Slurm. Lower the number of tasks if the job has fewer GPUs."
	case l.tasks > gpus:
		return fmt.Sprintf("Pass srun `--ntasks-per-node=%d --gpus-per-task=1`, and leave CUDA_VISIBLE_DEVICES to Slurm. The node has %s, so lower the number of tasks or add nodes.",
			gpus, english.Count(gpus, "GPU"))
	}
	return "Pass srun `--gpus-per-task=1`, or as many as a task uses, and leave CUDA_VISIBLE_DEVICES to Slurm."
}

// gpus counts the node's NVIDIA GPUs, and is 0 if that is not known.
func (l launch) gpus() int {
	if l.machine == nil {
		return 0
	}
	return len(l.machine.GPUs)
}
