package judge

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/cpuset"
	"sagent/internal/gpu"
	"sagent/internal/proptest"
	"sagent/taskinfo/internal/binding"
)

// node is a machine whose NUMA nodes are alike, and whose GPUs are on the first ones.
type node struct{ numa, cores, threads, gpuNUMA, gpusEach int }

func (n node) cpus() int { return n.numa * n.cores * n.threads }

func (n node) machine() *binding.Machine {
	m := &binding.Machine{}
	for id := range n.numa {
		var all cpuset.Set
		for core := id * n.cores; core < (id+1)*n.cores; core++ {
			var threads []int
			for thread := range n.threads {
				threads = append(threads, core+thread*n.numa*n.cores)
			}
			m.AddCore(cpuset.Of(threads...))
			all = all.Union(cpuset.Of(threads...))
		}
		m.NUMA = append(m.NUMA, binding.NUMANode{ID: id, CPUs: all})
	}
	for i := range n.gpuNUMA * n.gpusEach {
		m.GPUs = append(m.GPUs, binding.Device{Name: fmt.Sprintf("0000:%02x:00.0", 16+i), NUMANode: new(i / n.gpusEach)})
	}
	return m
}

// on puts a task on CPUs of a machine, with one of its GPUs if it has any.
func on(m *binding.Machine, t binding.Task, rank int, cpus cpuset.Set, index int) *binding.Task {
	t.Schema, t.Rank, t.Machine, t.CPUs, t.Cores, t.NUMANodes = binding.Schema, &rank, m, cpus, m.CoresOf(cpus), m.NodesOf(cpus)
	var devices []gpu.Device
	for _, d := range m.GPUs {
		devices = append(devices, gpu.Device{Address: d.Name})
	}
	t.CUDAVisibleDevices, t.GPUsRequested = new(strconv.Itoa(index)), new(len(devices) > 0)
	t.SetGPUs(binding.FromKernel, devices, "")
	for i := range t.GPUs {
		t.GPUs[i].NUMANode = m.GPUs[i].NUMANode
	}
	return &t
}

// flag returns the number that a fix gives a flag, or 0.
func flag(fix, name string) (n int) {
	if match := regexp.MustCompile(name + `=([0-9]+)`).FindStringSubmatch(fix); match != nil {
		n, _ = strconv.Atoi(match[1])
	}
	return n
}

func TestEveryFixFits(t *testing.T) {
	seen := map[string]bool{}
	proptest.Check(t, func(r *rapid.T) {
		between := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(r, name) }
		n := node{numa: between("NUMA nodes", 1, 4), cores: between("cores", 1, 8), threads: between("threads", 1, 2), gpusEach: between("GPUs", 1, 4)}
		n.gpuNUMA = between("NUMA nodes with GPUs", 0, n.numa)
		m, tasks := n.machine(), between("tasks", 1, 12)
		common := binding.Task{
			NodeTasks: &tasks, CPUsPerTask: binding.Known(between("asked", 0, 16)), OMPThreads: binding.Known(between("OpenMP", 0, 64)),
			BusyProcesses: between("busy", 0, 16), JobCPUs: between("the job's CPUs", 1, n.cpus()),
			Mpirun: between("mpirun", 0, 3) == 3, Overcommit: rapid.Bool().Draw(r, "overcommit"),
		}
		var findings []binding.Finding
		var allocations []Allocation
		for rank := range tasks {
			cpus := cpuset.Of(rapid.SliceOfN(rapid.IntRange(0, n.cpus()-1), 1, 12).Draw(r, "CPUs")...)
			task := on(m, common, rank, cpus, between("GPU", 0, len(m.GPUs)))
			findings, allocations = append(findings, Task(task)...), append(allocations, Allocations(task)...)
		}
		for _, f := range append(findings, Node(m, allocations)...) {
			seen[f.Code] = true
			cpus, gpus, lowered := flag(f.Fix, "--cpus-per-task"), flag(f.Fix, "--gpus-per-task"), flag(f.Fix, "--ntasks-per-node")
			count := tasks
			if lowered > 0 {
				count = lowered
			}
			switch {
			case count*cpus > n.cpus() || cpus%n.threads != 0:
				r.Fatalf("the node has no such CPUs: %+v", f)
			case count*gpus > len(m.GPUs):
				r.Fatalf("the node has too few GPUs: %+v", f)
			case f.Code == GPUFar && cpus*n.gpusEach > n.cores*n.threads:
				r.Fatalf("a NUMA node has too few CPUs: %+v", f)
			case count*cpus > common.JobCPUs && !strings.Contains(f.Fix, "The job has only"):
				r.Fatalf("the job has too few CPUs: %+v", f)
			case count < tasks && !strings.Contains(f.Fix, "lower"):
				r.Fatalf("it does not say what to lower: %+v", f)
			case common.Mpirun && strings.Contains(strings.ToLower(f.Fix), "pass srun"):
				r.Fatalf("there is no srun: %+v", f)
			}
		}
	})
	for _, code := range []string{FewerCPUs, CPUsShared, CoreShared, SpanNUMA, TooManyThreads, GPUFar, GPUShared, NoGPU, DevicesInvalid} {
		if !seen[code] {
			t.Errorf("no machine had %s", code)
		}
	}
}

func TestFixesAskForAllThatFits(t *testing.T) {
	large, tiny := node{8, 16, 2, 4, 2}.machine(), node{1, 2, 1, 0, 0}.machine()
	far, _ := cpuset.Parse("112-127,240-255")
	for want, task := range map[string]*binding.Task{
		"`--gpus-per-task=1 --cpus-per-task=16 --gres-flags=enforce-binding`": on(large, binding.Task{}, 0, far, 0),
		"Set `OMP_NUM_THREADS=1`.":                                     on(tiny, binding.Task{OMPThreads: new(16)}, 0, cpuset.Of(0), 0),
		"Set `OMP_NUM_THREADS=1`, or pass srun `--cpus-per-task=2`.":   on(tiny, binding.Task{OMPThreads: new(2)}, 0, cpuset.Of(0), 0),
		"Set `OMP_NUM_THREADS=1`, or pass sbatch `--cpus-per-task=2`.": on(tiny, binding.Task{OMPThreads: new(2), Step: new("batch")}, 0, cpuset.Of(0), 0),
		"Pass mpirun `--bind-to none`.":                                on(tiny, binding.Task{CPUsPerTask: new(2), Mpirun: true}, 0, cpuset.Of(0), 0),
		"If it is not meant, drop it and pass srun `--ntasks-per-node=2 --cpus-per-task=1 ": on(tiny,
			binding.Task{CPUsPerTask: new(2), NodeTasks: new(8), Overcommit: true}, 0, cpuset.Of(0), 0),
	} {
		if findings := Task(task); len(findings) != 1 || !strings.Contains(findings[0].Fix, want) {
			t.Errorf("got %+v, want %s", findings, want)
		}
	}
}
