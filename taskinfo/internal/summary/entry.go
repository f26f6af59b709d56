package summary

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sagent/internal/cpuset"
	"sagent/taskinfo/internal/binding"
	"sagent/taskinfo/internal/judge"
)

// entry is the little of a record that a summary needs.
type entry struct {
	slot
	node        string
	stepTasks   int
	machine     *machine
	rows        []Row
	allocations []judge.Allocation
	advice      []*classified
}

// slot is a task's place in its step. What is not known is -1.
type slot struct{ part, rank int }

func newEntry(t *binding.Task, m *machine, known adviceCache) *entry {
	t.Machine = m.Machine
	e := &entry{
		slot: slot{*cmp.Or(t.Part, new(-1)), *cmp.Or(t.Rank, new(-1))}, node: strings.Clone(binding.Value(t.Node)),
		stepTasks: binding.Value(t.StepTasks), machine: m, rows: []Row{rowOf(t)}, allocations: judge.Allocations(t),
	}
	for _, w := range t.Workers {
		w.Machine = t.Machine
		row := rowOf(&w)
		row.Rank, row.Worker = t.Rank, cmp.Or(w.LocalRank, new(0))
		e.rows = append(e.rows, row)
	}
	// The record's own findings may come from a later release, which knows more.
	findings := judge.Task(t)
	for _, f := range t.Findings {
		if !slices.Contains(judge.OfNode, f.Code) &&
			!slices.ContainsFunc(findings, func(g binding.Finding) bool { return g.Code == f.Code }) && len(findings) < mostListed {
			findings = append(findings, f)
		}
	}
	// A list that CUDA drops is why the task has no GPU.
	dropped := slices.ContainsFunc(findings, func(f binding.Finding) bool { return f.Code == judge.DevicesInvalid })
	for _, f := range findings {
		if dropped && f.Code == judge.NoGPU {
			continue
		}
		e.advice = append(e.advice, known.intern(adviceOf(f)))
	}
	return e
}

func rowOf(t *binding.Task) Row {
	var gpus, places []string
	for _, g := range t.Visible() {
		gpus, places = append(gpus, g.Label()), append(places, placeOf(*g, t.Machine))
	}
	if t.AMDGPU != "" {
		gpus, places = append(gpus, t.AMDGPU), append(places, t.AMDGPU)
	}
	if t.CUDAUnresolved || t.GPUsHidden || t.Incomplete || t.GPUs == nil && t.GPUFailure != nil {
		gpus, places = append(gpus, "?"), append(places, "?")
	}
	return Row{
		Rank: t.Rank, CPUs: t.CPUs, NUMANodes: cpuset.Of(t.NUMANodes...),
		GPUs: strings.Join(gpus, ","), places: strings.Join(places, ","), Processes: processes(t.Processes),
	}
}

func placeOf(g binding.GPU, m *binding.Machine) string {
	if m != nil {
		if at := slices.IndexFunc(m.GPUs, func(d binding.Device) bool { return d.Name == g.PCIAddress }); at >= 0 {
			g.PCIAddress = "#" + strconv.Itoa(at)
		}
	}
	return g.Label()
}

// processes writes "torchrun, 8 python".
func processes(list []binding.Process) string {
	var names []string
	counts := map[string]int{}
	for _, p := range list {
		if counts[p.Command]++; counts[p.Command] == 1 {
			names = append(names, p.Command)
		}
	}
	for i, name := range names {
		if counts[name] > 1 {
			names[i] = fmt.Sprint(counts[name], " ", name)
		}
	}
	return strings.Join(names, ", ")
}
