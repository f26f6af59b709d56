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

	cores  [][]int
	coreOf map[int]int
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
	m.Cores[at].CPUs, m.cores = m.Cores[at].CPUs.Union(cpus), nil
}

// CoreList returns each core's CPUs. Cores are numbered by their lowest CPU, as lscpu does.
func (m *Machine) CoreList() [][]int {
	if m.cores != nil {
		return m.cores
	}
	m.cores, m.coreOf = [][]int{}, map[int]int{}
	for _, group := range m.Cores {
		for first := range group.CPUs.All() {
			if core := m.claim(group, first); core != nil {
				m.cores = append(m.cores, core)
			}
		}
	}
	slices.SortFunc(m.cores, func(a, b []int) int { return a[0] - b[0] })
	for index, core := range m.cores {
		for _, cpu := range core {
			m.coreOf[cpu] = index
		}
	}
	return m.cores
}

// claim returns the core that starts at first, or nil if an earlier core has that CPU.
func (m *Machine) claim(group CoreGroup, first int) (core []int) {
	const mostThreads = 8
	for _, offset := range group.Threads[:min(len(group.Threads), mostThreads)] {
		if _, taken := m.coreOf[first+offset]; taken || !group.CPUs.Has(first+offset) {
			break
		}
		core, m.coreOf[first+offset] = append(core, first+offset), 0
	}
	return core
}

// CoresOf returns the cores that have any of these CPUs.
func (m *Machine) CoresOf(cpus cpuset.Set) cpuset.Set {
	m.CoreList()
	cores := make([]int, 0, 64)
	for cpu := range cpus.All() {
		if core, ok := m.coreOf[cpu]; ok {
			cores = append(cores, core)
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
