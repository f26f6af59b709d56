package doctor

import "sagent/agent/instance"

func (n *node) isWorker() bool {
	return n.daemon == nil && n.given == nil && findDaemon("slurmd") != ""
}

func checkHost(n *node) Result {
	switch {
	case !n.isWorker() && n.HostProc == "":
		return skipped("this is not a worker")
	case !n.root:
		return unchecked("entering the host takes root", asRoot)
	}
	return judgeHost(instance.CheckHost(n.HostProc))
}

func judgeHost(proc string, err error) Result {
	if err != nil {
		return failure(err, "give the worker pod hostPID, SYS_ADMIN, SYS_PTRACE and SYS_CHROOT")
	}
	return ok("instance-login can reach the host through " + proc)
}
