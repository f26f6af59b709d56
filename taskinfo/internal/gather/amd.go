package gather

import (
	"cmp"
	"strconv"
	"strings"

	"sagent/taskinfo/internal/binding"
)

// onlyAMDGPU returns the index or UUID of the one GPU that ROCm shows the task.
// It is "" if there are more, or if the index may mean another GPU to the next task.
func onlyAMDGPU(env *environment) string {
	var shown []string
	if list := env.value("ROCR_VISIBLE_DEVICES"); list != "" {
		shown = strings.Split(list, ",")
	}
	// HIP picks among those, and reads CUDA's variable in place of its own.
	if index, err := strconv.Atoi(cmp.Or(env.value("HIP_VISIBLE_DEVICES"), env.value("CUDA_VISIBLE_DEVICES"))); err == nil && index >= 0 {
		if shown == nil {
			shown = []string{strconv.Itoa(index)}
		} else if index < len(shown) {
			shown = shown[index : index+1]
		}
	}
	if len(shown) != 1 {
		return ""
	}
	name := strings.TrimSpace(shown[0])
	// A task with only some of the step's GPUs may be under a device cgroup of its own, where its GPU is always 0.
	own := env.value("SLURM_STEP_GPUS")
	apart := own != "" && 1+strings.Count(own, ",") < binding.Value(env.number("SLURM_GPUS_ON_NODE"))
	if _, err := strconv.ParseUint(name, 10, 16); err == nil && !apart || strings.HasPrefix(name, "GPU-") {
		return name
	}
	return ""
}
