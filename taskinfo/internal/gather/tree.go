package gather

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
)

// InspectorVariable is set in a step that inspects a job, and in its srun. They are no part of the job.
const InspectorVariable = "SAGENT_INSPECTOR"

// treeProcess is a running process, in its tree.
type treeProcess struct {
	*process
	stat
	variables string // as it has them, whatever env says
	parent    *treeProcess
	children  []*treeProcess
	inspector bool
}

// withDescendants returns the process and all below it.
func (m *treeProcess) withDescendants() []*treeProcess {
	all := []*treeProcess{m}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].children...)
	}
	return all
}

// liveProcesses returns the live processes, parents first. env is nil in those of other users.
func (g *gatherer) liveProcesses() (members []*treeProcess) {
	byPID := map[int]*treeProcess{}
	for _, pid := range g.tree.Numbered("proc", "") {
		s, ok := parseStat(g.tree.Read(procDir(pid) + "/stat"))
		if !ok || s.zombie {
			continue
		}
		m := &treeProcess{stat: s, process: &process{tree: g.tree, dir: procDir(pid), pid: pid, other: true}}
		if variables, err := g.tree.ReadFile(m.dir + "/environ"); err == nil {
			m.variables, m.env = variables, parseEnvironment(variables)
			m.inspector = m.env.text(InspectorVariable) != nil
		}
		members, byPID[pid] = append(members, m), m
	}
	for _, m := range members {
		// The command that asked may itself run in the job.
		if m.parent = byPID[m.parentPID]; m.parent != nil && m.inspector && m.command == "srun" {
			m.parent.inspector = true
		}
	}
	// Process ids wrap around, so only the start time puts parents first.
	slices.SortFunc(members, func(a, b *treeProcess) int { return cmp.Or(cmp.Compare(a.started, b.started), a.pid-b.pid) })
	return members
}

// taskRoots returns the first process of each task.
func (g *gatherer) taskRoots(job int, members []*treeProcess) (roots []*treeProcess) {
	// A part of a heterogeneous job has an id of its own, which only the daemons' titles show.
	ownTask, _ := strconv.Atoi(os.Getenv("SLURM_TASK_PID"))
	titleID := daemonOf(g.tree, ownTask).job
	type taskID struct{ step, rank, leader string }
	tasks, inJob := map[taskID]*treeProcess{}, map[*treeProcess]bool{}
	for _, m := range members {
		switch {
		case m.inspector:
			continue
		case inJob[m.parent]:
			if m.env == nil || m.env.text("SLURM_JOB_ID") == nil { // it has cleared its variables, or written its title over them
				m.env, m.lostVariables = m.parent.env, m.parent.lostVariables
			}
		case m.claims(job) || m.adopt(job, titleID):
			// A process that has lost its parent still has its task's variables.
			id := taskID{m.env.value("SLURM_STEP_ID"), m.env.value("SLURM_PROCID"), m.env.value("SLURM_TASK_PID")}
			if m.parent = tasks[id]; m.parent == nil {
				roots, tasks[id] = append(roots, m), m
			}
		default:
			continue
		}
		if inJob[m], m.cpus = true, threadCPUs(m.pid); m.parent != nil {
			m.parent.children = append(m.parent.children, m)
		}
	}
	return roots
}

// claims reports whether the process's variables put it in the job, on this node. Several slurmd can share a machine.
func (m *treeProcess) claims(job int) bool {
	return m.env != nil && m.env.value("SLURM_JOB_ID") == strconv.Itoa(job) && m.env.text("SLURM_TASK_PID") != nil &&
		m.env.value("SLURMD_NODENAME") == os.Getenv("SLURMD_NODENAME")
}

// adopt gives a task that has lost Slurm's variables those that its daemon's title implies.
func (m *treeProcess) adopt(job int, titleID string) bool {
	if m.env == nil || m.env.text("SLURM_JOB_ID") != nil || m.command == "slurmstepd" {
		return false
	}
	daemon := titleOf(m.tree, m.parentPID)
	if daemon.job == "" || daemon.job != titleID || daemon.step == "extern" {
		return false
	}
	m.lostVariables, m.env = true, parseEnvironment(fmt.Sprintf("SLURM_JOB_ID=%d\x00SLURM_STEP_ID=%s\x00SLURM_TASK_PID=%d\x00SLURMD_NODENAME=%s\x00%s",
		job, daemon.step, m.pid, os.Getenv("SLURMD_NODENAME"), m.variables))
	return true
}
