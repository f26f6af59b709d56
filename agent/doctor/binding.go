package doctor

import (
	"strings"

	"sagent/internal/slurm"
)

func checkBinding(n *node) Result {
	settings, err := afterContact(n, n.settings)
	if err != nil {
		return skippedFor(err.Error(), err)
	}
	return judgeBinding(settings)
}

func judgeBinding(s slurm.Settings) Result {
	var lacks, steps []string
	if !mentions(s.TaskPluginParam, "Autobind=Cores") {
		lacks, steps = append(lacks, "Autobind=Cores"), append(steps, "put Autobind=Cores in TaskPluginParam")
	}
	if !mentions(s.SelectTypeParameters, "CR_ONE_TASK_PER_CORE") {
		lacks, steps = append(lacks, "CR_ONE_TASK_PER_CORE"), append(steps, "add CR_ONE_TASK_PER_CORE to SelectTypeParameters")
	}
	if !mentions(s.TaskPlugin, "affinity") {
		lacks, steps = append(lacks, "task/affinity"), append(steps, "add task/affinity to TaskPlugin")
	}
	if lacks != nil {
		return warning("the controller lacks "+strings.Join(lacks, " and ")+", so tasks may be unbound or share a core",
			"in its slurm.conf, "+strings.Join(steps, " and ")+"; then run `scontrol reconfigure`")
	}
	return ok("the controller has Autobind=Cores and CR_ONE_TASK_PER_CORE")
}

// mentions does not go by commas. Slurm itself finds many options by their text
// alone, and from 25.05 prints no comma after SlurmdSpecOverride.
func mentions(setting, option string) bool {
	return strings.Contains(strings.ToLower(setting), strings.ToLower(option))
}
