package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sagent/internal/cpuset"
	"sagent/internal/english"
	"sagent/internal/gpu"
	"sagent/taskinfo/internal/binding"
)

func probeFailed(t *binding.Task) *binding.Finding {
	if t.GPUFailure == nil {
		return nil
	}
	message := fmt.Sprintf("The GPUs are not known: %s.", t.GPUFailure.Reason)
	if t.GPUSource == binding.FromKernel {
		message = fmt.Sprintf("The GPUs were read from the driver's files: %s.", t.GPUFailure.Reason)
	}
	fix := "Ask an admin to look for Xid errors in the node's dmesg; `SAGENT_GPU_SOURCE=kernel` leaves NVML out."
	if t.GPUFailure.Absent {
		fix = "Set `SAGENT_GPU_SOURCE=kernel`, which needs no NVML."
	}
	// NVML may refuse to start for a task that may open no GPU.
	idle := t.GPUs != nil && len(t.GPUs) == 0 && !binding.Value(t.GPUsRequested)
	return noteIf(idle || t.GPUFailure.Absent && t.GPUSource != binding.FromNone, warning(ProbeFailed, message, fix))
}

func gpusHidden(t *binding.Task) *binding.Finding {
	if !t.GPUsHidden {
		return nil
	}
	return noteIf(true, warning(GPUsHidden, "The task is under a device cgroup, and from outside its GPUs show only once it has opened them.",
		"Look again when it uses CUDA, or pass srun `--task-prolog=/opt/soperator_utils/slurm_task_info.sh`."))
}

func noGPU(t *binding.Task) *binding.Finding {
	if !binding.Value(t.GPUsRequested) || t.GPUs == nil || t.CUDAUnresolved || len(t.Visible()) > 0 {
		return nil
	}
	if len(t.GPUs) > 0 {
		return warning(NoGPU, "The step asked for GPUs, but CUDA shows the task none of those that it may open.", launchOf(t).ownGPUs())
	}
	if t.Machine != nil && t.Machine.OtherGPUs && len(t.Machine.GPUs) == 0 {
		return nil
	}
	return warning(NoGPU, "The step asked for GPUs, but the task can open none.",
		"Pass "+launchOf(t).command()+" `--gpus-per-task=1`; if that was so, the node or the container lacks the NVIDIA driver's devices.")
}

func devicesInvalid(t *binding.Task) *binding.Finding {
	// These hide all GPUs on purpose, and without a GPU there is nothing to lose.
	hidden := slices.Contains([]string{"-1", "NoDevFiles", "none", "void"}, strings.TrimSpace(binding.Value(t.CUDAVisibleDevices)))
	if t.CUDADropped == "" || hidden || len(t.GPUs) == 0 {
		return nil
	}
	return warning(DevicesInvalid,
		fmt.Sprintf("CUDA drops %.80q from CUDA_VISIBLE_DEVICES; the task may open %s, counted from 0.", t.CUDADropped, english.Count(len(t.GPUs), "GPU")),
		launchOf(t).ownGPUs())
}

// orderUnknown reports whether CUDA's fastest-first order may differ from PCI order.
func orderUnknown(t *binding.Task) bool {
	if binding.Value(t.CUDADeviceOrder) == "PCI_BUS_ID" || gpu.ByUUID(binding.Value(t.CUDAVisibleDevices)) {
		return false
	}
	model := func(g binding.GPU) string {
		name, _, _ := strings.Cut(binding.Value(g.Name), " MIG ")
		return name
	}
	return len(t.Visible()) > 0 && slices.ContainsFunc(t.GPUs, func(g binding.GPU) bool { return model(g) != model(t.GPUs[0]) })
}

func orderUncertain(t *binding.Task) *binding.Finding {
	if !orderUnknown(t) {
		return nil
	}
	return noteIf(true, warning(OrderUncertain, "The GPUs are of mixed models, so CUDA's order is uncertain and may not be the one shown.",
		"Set `CUDA_DEVICE_ORDER=PCI_BUS_ID`."))
}

// seesGPUsUnasked reports whether the task sees GPUs only because nothing hides them.
func seesGPUsUnasked(t *binding.Task) bool {
	return t.CUDAVisibleDevices == nil && (t.GPUSource == "" || t.GPUsRequested != nil && !*t.GPUsRequested)
}

func gpuFar(t *binding.Task) *binding.Finding {
	visible := t.Visible()
	if t.Machine == nil || len(visible) == 0 || len(t.NUMANodes) == 0 || t.CUDAUnresolved || orderUnknown(t) || seesGPUsUnasked(t) {
		return nil
	}
	// A task that sees all of the step's GPUs picks its own later.
	if len(visible) > 1 && len(visible) >= cmp.Or(binding.Value(t.GPUsOnNode), len(t.Machine.GPUs)) {
		return nil
	}
	for _, g := range visible {
		if g.NUMANode == nil || slices.Contains(t.NUMANodes, *g.NUMANode) ||
			!slices.ContainsFunc(t.Machine.NUMA, func(n binding.NUMANode) bool { return n.ID == *g.NUMANode && !n.CPUs.Empty() }) {
			return nil
		}
	}
	return warning(GPUFar, "None of the task's CPUs is on the NUMA node of its GPU.", nearCPUs(t, len(visible)))
}

// nearCPUs is the fix that has Slurm pick the CPUs beside a task's GPUs.
func nearCPUs(t *binding.Task, gpus int) string {
	l, how := launchOf(t), "Pass srun"
	switch {
	case l.mpirun:
		return bindToNone + ", since it binds ranks without regard to their GPUs."
	case t.IsWorker():
		how = "Let srun start each worker as a task, with"
	case l.batch:
		how = "Pass sbatch"
	}
	// The GPUs of a NUMA node divide its cores, and one flag must suit every NUMA node.
	threads, cpus := t.Machine.Threads(), t.CPUs.Len()
	most := cpuset.Limit
	for _, n := range t.Machine.NUMA {
		sharing := 0
		for _, g := range t.Machine.GPUs {
			if g.NUMANode != nil && *g.NUMANode == n.ID {
				sharing++
			}
		}
		if sharing = min(sharing, cmp.Or(binding.Value(t.GPUsOnNode), sharing)); sharing > 0 && !n.CPUs.Empty() {
			most = min(most, n.CPUs.Len()/threads*gpus/max(sharing, gpus)*threads)
		}
	}
	if most == 0 {
		return "Lower the number of GPUs that the job uses on a node, since a NUMA node has more GPUs than cores."
	}
	tasks := l.tasks
	l.tasks = min(tasks, max(1, l.gpus()/gpus))
	r := l.fit(min(cpus, most))
	r.fewerTasks, r.fewerCPUs = r.tasks < tasks, r.cpus < cpus
	return fmt.Sprintf("%s `--gpus-per-task=%d %s --gres-flags=enforce-binding`, and drop any --gpu-bind or CUDA_VISIBLE_DEVICES.", how, gpus, r.flags()) + l.limits(r)
}
