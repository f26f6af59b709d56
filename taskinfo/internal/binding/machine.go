package binding

import (
	"slices"

	"sagent/internal/cpuset"
)

// Machine is the node's hardware, whatever share of it the task has.
type Machine struct {
	NUMA  []NUMANode  `json:"numa"`
	Cores []CoreGroup `json:"cores"`
	GPUs  []Device    `json:"gpus"`
	RDMA  []Device    `json:"rdma_devices"`
	// OtherGPUs says that it has GPUs which are not NVIDIA's.
	OtherGPUs bool `json:"other_gpus,omitempty"`

	// firsts is the lowest CPU of each core, once it has been worked out. A summary keeps many machines, so it is all that is kept.
	firsts cpuset.Set
}

// NUMANode may have no CPUs.
type NUMANode struct {
	ID   int        `json:"id"`
	CPUs cpuset.Set `json:"cpus"`
}

// CoreGroup is the CPUs of all cores whose threads lie alike. With Threads
// 0 and 112, CPU 0 shares a core with 112, CPU 1 with 113, and so on.
type CoreGroup struct {
	CPUs    cpuset.Set `json:"cpus"`
	Threads []int      `json:"threads"`
}

// Device is a GPU, named by its PCI address, or an RDMA device.
type Device struct {
	Name     string `json:"name"`
	NUMANode *int   `json:"numa_node"`
}

// AddCore adds the core that has these CPUs.
func (m *Machine) AddCore(cpus cpuset.Set) {
	threads := cpus.List()
	for i := len(threads) - 1; i >= 0; i-- {
		threads[i] -= threads[0]
	}
	at := slices.IndexFunc(m.Cores, func(g CoreGroup) bool { return slices.Equal(g.Threads, threads) })
	if at < 0 {
		at, m.Cores = len(m.Cores), append(m.Cores, CoreGroup{Threads: threads})
	}
	m.Cores[at].CPUs, m.firsts = m.Cores[at].CPUs.Union(cpus), cpuset.Set{}
}

// CPUs returns those of all cores.
func (m *Machine) CPUs() (all cpuset.Set) {
	for _, group := range m.Cores {
		all = all.Union(group.CPUs)
	}
	return all
}

// Threads is the most hardware threads that a core has.
func (m *Machine) Threads() int {
	most := 1
	for _, group := range m.Cores {
		most = max(most, len(group.offsets()))
	}
	return most
}

func (g CoreGroup) offsets() []int {
	const mostThreads = 8
	return g.Threads[:min(len(g.Threads), mostThreads)]
}

// eachCore visits the CPUs of each core. A CPU that an earlier core has is in no other.
func (m *Machine) eachCore(visit func(core []int)) {
	var taken [cpuset.Limit]bool
	var core []int
	for _, group := range m.Cores {
		for first := range group.CPUs.All() {
			core = core[:0]
			for _, offset := range group.offsets() {
				if !group.CPUs.Has(first+offset) || taken[first+offset] {
					break
				}
				core, taken[first+offset] = append(core, first+offset), true
			}
			if len(core) > 0 {
				visit(core)
			}
		}
	}
}

// CoreList returns each core's CPUs. Cores are numbered by their lowest CPU, as lscpu does.
func (m *Machine) CoreList() (cores [][]int) {
	m.eachCore(func(core []int) { cores = append(cores, slices.Clone(core)) })
	slices.SortFunc(cores, func(a, b []int) int { return a[0] - b[0] })
	return cores
}

// CoresOf returns the cores that have any of these CPUs.
func (m *Machine) CoresOf(cpus cpuset.Set) cpuset.Set {
	cores := make([]int, 0, 64)
	if m.firsts.Empty() {
		m.eachCore(func(core []int) { cores = append(cores, core[0]) })
		m.firsts, cores = cpuset.Of(cores...), cores[:0]
	}
	for _, group := range m.Cores {
		for cpu := range cpus.Intersect(group.CPUs).All() {
			if at := slices.IndexFunc(group.offsets(), func(offset int) bool { return group.CPUs.Has(cpu-offset) && m.firsts.Has(cpu-offset) }); at >= 0 {
				cores = append(cores, m.firsts.Index(cpu-group.Threads[at]))
			}
		}
	}
	return cpuset.Of(cores...)
}

// NodesOf returns the NUMA nodes that have any of these CPUs.
func (m *Machine) NodesOf(cpus cpuset.Set) (ids []int) {
	for _, node := range m.NUMA {
		if node.CPUs.Overlaps(cpus) {
			ids = append(ids, node.ID)
		}
	}
	return ids
}
