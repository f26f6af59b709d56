package gather

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"sagent/internal/cpuset"
	"sagent/internal/hint"
	"sagent/internal/sysroot"
	"sagent/internal/textfile"
)

const cpusField = "Cpus_allowed_list"

// process is a directory of /proc.
type process struct {
	tree *sysroot.Tree
	dir  string
	pid  int // 0 in a saved tree's proc/self
	// other says that it is live, and not the process that reads it.
	other bool
	// lostVariables says that Slurm's variables are gone from it.
	lostVariables bool
	env           *environment
	cpus          cpuset.Set
	// statusText is read once, and "" until then.
	statusText string
}

func self(live *sysroot.Tree) *process {
	p := &process{tree: live, dir: procDir(0), pid: os.Getpid(), env: ownEnvironment()}
	p.cpus, _ = cpuset.Parse(p.status(cpusField)) // unknown without /proc
	return p
}

func (g *gatherer) open(pid int) (*process, error) {
	if g.tree.Live() && pid == 0 {
		return self(g.tree), nil
	}
	p := &process{tree: g.tree, dir: procDir(pid), pid: pid, other: g.tree.Live(), env: ownEnvironment()}
	var err error
	p.statusText, err = g.tree.ReadFile(p.dir + "/status")
	switch {
	case err != nil && p.other:
		return nil, hint.With(fmt.Errorf("there is no process %d", pid), "run this on the node of the process, or use --job")
	case err != nil:
		return nil, hint.With(fmt.Errorf("cannot read %w", err), "name a tree that `sagent task-info --capture DIR` saved, or pick a process in it with --pid")
	case p.other:
		p.cpus = threadCPUs(pid)
	default:
		if p.cpus, err = cpuset.Parse(p.status(cpusField)); p.cpus.Empty() {
			err = cmp.Or(err, errors.New("it is missing"))
			return nil, hint.With(fmt.Errorf("bad Cpus_allowed_list in %s: %w", g.tree.Path(p.dir+"/status"), err), "capture the tree again")
		}
	}
	// A saved tree without an environment takes the caller's.
	variables, err := g.tree.ReadFile(p.dir + "/environ")
	switch {
	case err == nil && !p.other && !strings.Contains(variables, "\x00"): // written by hand
		p.env = parseEnvironment(strings.ReplaceAll(string(textfile.Normalize([]byte(variables))), "\n", "\x00"))
	case err == nil:
		p.env = parseEnvironment(variables)
	case p.other || !errors.Is(err, fs.ErrNotExist):
		return nil, hint.With(fmt.Errorf("cannot read %w", err), "run this as the owner of the process, or as root")
	}
	return p, nil
}

// threadCPUs joins the masks of a live process's threads, since OpenMP pins each to a CPU of its own.
func threadCPUs(pid int) (cpus cpuset.Set) {
	live, threads := sysroot.Open("/"), procDir(pid)+"/task/" // not the caller's tree, which may be saved
	for _, id := range live.List(threads) {
		mask, _ := cpuset.Parse(sysroot.Field(live.Read(threads+id+"/status"), cpusField)) // a thread may end
		cpus = cpus.Union(mask)
	}
	return cpus
}

func (p *process) status(field string) string {
	if p.statusText == "" {
		p.statusText = p.tree.Read(p.dir + "/status")
	}
	return sysroot.Field(p.statusText, field)
}

func (p *process) memoryNodes() []int {
	nodes, _ := cpuset.Parse(p.status("Mems_allowed_list")) // unknown is empty
	return nodes.List()
}

func (p *process) usedStatus() string {
	return fmt.Sprintf("CapEff:\t%s\nCpus_allowed_list:\t%s\nMems_allowed_list:\t%s\n",
		p.status("CapEff"), p.cpus, p.status("Mems_allowed_list"))
}

func (p *process) cgroups() string { return p.tree.Read(p.dir + "/cgroup") }
