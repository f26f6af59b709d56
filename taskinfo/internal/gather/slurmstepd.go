package gather

import (
	"os"
	"strconv"
	"strings"

	"sagent/internal/sysroot"
)

// InProlog reports whether this process is a task prolog. The task inherits
// the prolog's variables, so they alone do not tell; the prolog's parent is the
// task's process, while that is still slurmstepd.
func InProlog() bool {
	parent := strconv.Itoa(os.Getppid())
	if os.Getenv("SLURM_SCRIPT_CONTEXT") != "prolog_task" || os.Getenv("SLURM_TASK_PID") != parent {
		return false
	}
	name, err := sysroot.Open("/").ReadFile("proc/" + parent + "/comm")
	// A /proc mounted with hidepid hides slurmstepd, but not the user's own task.
	return err != nil || strings.HasPrefix(name, "slurmstepd")
}

// title is the step that a slurmstepd says it runs. Only a heterogeneous step
// in a plain job has a part, and only before Slurm 26.05.
type title struct{ job, step, part string }

// titleOf returns the zero title for any other process.
func titleOf(tree *sysroot.Tree, pid int) title {
	if pid == 0 || !strings.HasPrefix(tree.Read(procDir(pid)+"/comm"), "slurmstepd") {
		return title{}
	}
	return parseTitle(tree.Read(procDir(pid) + "/cmdline"))
}

// parseTitle reads "slurmstepd: [8.0+1]" or "slurmstepd: [8.extern stepmgr]".
func parseTitle(cmdline string) (t title) {
	_, id, _ := strings.Cut(cmdline, "[")
	if end := strings.IndexAny(id, " ]"); end >= 0 {
		id = id[:end]
	}
	id, t.part, _ = strings.Cut(id, "+")
	if t.job, t.step, _ = strings.Cut(id, "."); t.step == "" {
		return title{} // the one that holds a job's namespaces runs no step
	}
	return t
}

// stepdTitle returns the title of the slurmstepd above a task.
func stepdTitle(tree *sysroot.Tree, task int) title {
	if task == 0 {
		return title{}
	}
	parent, _ := strconv.Atoi(sysroot.Field(tree.Read(procDir(task)+"/status"), "PPid")) // 0 if not known
	return titleOf(tree, parent)
}
