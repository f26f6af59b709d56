package gather

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"sagent/internal/cpuset"
	"sagent/internal/gpu"
	"sagent/internal/sysroot"
	"sagent/taskinfo/internal/binding"
)

// hardware is the machine, with where its devices are plugged in.
type hardware struct {
	binding.Machine
	tree *sysroot.Tree
	gpus map[string]slot // by address
	rdma []slot          // beside Machine.RDMA
	amd  bool            // it has AMD's compute driver
}

// slot is a device's place: the bridges from the root down to it, and its NUMA node.
type slot struct {
	bridges []string
	node    *int
}

func readHardware(tree *sysroot.Tree) *hardware {
	h := &hardware{tree: tree, gpus: map[string]slot{}}
	const nodes, rdma = "sys/devices/system/node", "sys/class/infiniband"
	online := onlineCPUs(tree)
	for _, id := range tree.Numbered(nodes, "node") {
		set, _ := cpuset.Parse(tree.Read(fmt.Sprintf("%s/node%d/cpulist", nodes, id))) // memory alone has none
		h.NUMA = append(h.NUMA, binding.NUMANode{ID: id, CPUs: set.Intersect(online)})
	}
	var seen cpuset.Set
	for _, cpu := range tree.Numbered(cpuDir, "cpu") {
		if seen.Has(cpu) || !online.Has(cpu) {
			continue
		}
		if core, _ := cpuset.Parse(tree.Read(fmt.Sprintf("%s/cpu%d/topology/thread_siblings_list", cpuDir, cpu))); core.Has(cpu) {
			h.AddCore(core.Intersect(online))
			seen = seen.Union(core)
		}
	}
	for _, name := range tree.List(rdma) {
		tree.HasDir(rdma + "/" + name) // a capture must have it, although a software device has no more to read
		s := readSlot(tree, rdma+"/"+name+"/device")
		h.RDMA, h.rdma = append(h.RDMA, binding.Device{Name: name, NUMANode: s.node}), append(h.rdma, s)
	}
	for _, address := range gpu.Addresses(tree) {
		h.GPUs = append(h.GPUs, binding.Device{Name: address, NUMANode: h.slotOf(address).node})
	}
	h.amd = tree.HasDir("sys/class/kfd") || tree.HasDir("sys/module/amdgpu")
	h.OtherGPUs = h.amd || tree.HasDir("sys/module/xe") || tree.HasDir("sys/module/i915")
	return h
}

const cpuDir = "sys/devices/system/cpu"

// onlineCPUs is needed since an offline CPU may keep its topology, and its place in a NUMA node.
func onlineCPUs(tree *sysroot.Tree) cpuset.Set {
	if online, _ := cpuset.Parse(tree.Read(cpuDir + "/online")); !online.Empty() {
		return online
	}
	online := make([]int, cpuset.Limit)
	for cpu := range online {
		online[cpu] = cpu
	}
	// A saved tree need not have a directory for each CPU.
	for _, cpu := range tree.Numbered(cpuDir, "cpu") {
		if cpu < len(online) && tree.Read(fmt.Sprintf("%s/cpu%d/online", cpuDir, cpu)) == "0" {
			online[cpu] = -1
		}
	}
	return cpuset.Of(online...)
}

func readSlot(tree *sysroot.Tree, link string) (s slot) {
	if _, bridges, found := strings.Cut(path.Dir(tree.Resolve(link)), "/pci"); found && !strings.HasPrefix(bridges, "/") {
		s.bridges = strings.Split(bridges, "/")
	}
	if node, err := strconv.Atoi(tree.Read(link + "/numa_node")); err == nil && node >= 0 {
		s.node = &node
	}
	return s
}

func (h *hardware) slotOf(address string) slot {
	if _, ok := h.gpus[address]; !ok {
		h.gpus[address] = readSlot(h.tree, "sys/bus/pci/devices/"+address)
	}
	return h.gpus[address]
}

// place returns a GPU's NUMA node and the RDMA devices that are nearest to it.
func (h *hardware) place(address string) (node *int, nearest []string) {
	s, best := h.slotOf(address), 0
	nearest = []string{}
	for i, other := range h.rdma {
		if score := s.nearness(other); score > best {
			nearest, best = []string{h.RDMA[i].Name}, score
		} else if score == best {
			nearest = append(nearest, h.RDMA[i].Name)
		}
	}
	return s.node, nearest
}

// nearness counts the bridges in common, and below those a NUMA node in common.
func (s slot) nearness(other slot) (score int) {
	for i := 0; i < min(len(s.bridges), len(other.bridges)) && s.bridges[i] == other.bridges[i]; i++ {
		score += 2
	}
	if s.node != nil && other.node != nil && *s.node == *other.node {
		score++
	}
	return score
}
