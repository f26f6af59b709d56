package summary

import (
	"encoding/json"

	"sagent/internal/cpuset"
	"sagent/taskinfo/internal/binding"
)

// machine is a node's hardware. Machine is nil for five-field lines and incomplete records.
type machine struct {
	*binding.Machine
	// layout leaves out the devices' names, which may differ from node to node.
	layout digest
}

// machines keeps one copy of each machine, and of each layout of CPUs.
type machines struct {
	exact   map[digest]*machine
	layouts map[digest]*binding.Machine
	// last is the one that was last given, and lastKept its copy.
	last     *binding.Machine
	lastKept *machine
}

var unknownMachine = &machine{}

func digestOfMachine(m binding.Machine) digest {
	text, _ := json.Marshal(m) // plain data always encodes
	return digestOf(text)
}

func (known *machines) intern(m *binding.Machine) *machine {
	if m == nil {
		return unknownMachine
	}
	if m != known.last {
		known.last, known.lastKept = m, known.copyOf(m)
	}
	return known.lastKept
}

func (known *machines) copyOf(m *binding.Machine) *machine {
	key := digestOfMachine(*m)
	if known.exact[key] != nil {
		return known.exact[key]
	}
	if len(known.exact) >= mostInterned {
		clear(known.exact)
		clear(known.layouts)
	}
	unnamed := func(devices []binding.Device) (kept []binding.Device) {
		for _, d := range devices {
			kept = append(kept, binding.Device{NUMANode: d.NUMANode})
		}
		return kept
	}
	look := digestOfMachine(binding.Machine{NUMA: m.NUMA, Cores: m.Cores, GPUs: unnamed(m.GPUs), RDMA: unnamed(m.RDMA)})
	if known.layouts[look] == nil {
		m.CoresOf(cpuset.Set{}) // the copies share what this works out
		known.layouts[look] = m
	}
	shared := *known.layouts[look]
	shared.GPUs, shared.RDMA, shared.OtherGPUs = m.GPUs, m.RDMA, m.OtherGPUs
	known.exact[key] = &machine{&shared, look}
	return known.exact[key]
}
