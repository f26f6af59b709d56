package doctor

import (
	"testing"

	"sagent/internal/slurm"
)

func TestBinding(t *testing.T) {
	of := func(plugin, param, selection string) Result {
		return judgeBinding(slurm.Settings{TaskPlugin: plugin, TaskPluginParam: param, SelectTypeParameters: selection})
	}
	expect(t, []expectation{
		{of("task/cgroup,task/affinity", "verbose,autobind=cores", "CR_CORE,CR_ONE_TASK_PER_CORE"), OK, "has Autobind"},
		{of("task/affinity", "SlurmdSpecOverrideautobind=cores", "CR_ONE_TASK_PER_CORE"), OK, "has Autobind"},
		{of("task/affinity", "autobind=threads", "CR_ONE_TASK_PER_CORE"), Warning, "lacks Autobind=Cores, so"},
		{of("task/affinity", "autobind=cores", "CR_CORE"), Warning, "lacks CR_ONE_TASK_PER_CORE, so"},
		{of("", "autobind=cores", "CR_ONE_TASK_PER_CORE"), Warning, "add task/affinity"},
	})
}
