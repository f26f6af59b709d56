package doctor

import "sagent/agent/internal/limits"

func checkMemory(n *node) Result {
	if n.daemon == nil {
		return skipped("no sagent daemon runs here")
	}
	return judgeMemory(limits.OOMKillsAll())
}

func judgeMemory(killsAll bool) Result {
	if !killsAll {
		return ok("when memory runs out, the kernel kills one process and not the pod")
	}
	return warning("when memory runs out, the kernel kills the whole pod; the daemon kills a user's largest process first, but a very fast one can outrun it",
		"set singleProcessOOMKill: true in the kubelet's config (from Kubernetes 1.32), or set the chart's userLimits.memory")
}
