package judge

import (
	"fmt"
	"strings"
	"testing"

	"sagent/internal/cpuset"
	"sagent/internal/gpu"
	"sagent/taskinfo/internal/binding"
)

// twoSockets has CPUs 0-3,8-11 and GPUs 0 and 1 on NUMA node 0, and the rest on node 1. CPU N+8 is a thread of core N.
var twoSockets = node{numa: 2, cores: 4, threads: 2, gpuNUMA: 2, gpusEach: 2}

type change func(*binding.Task)

// wellBound is a rank with two whole cores of its own, and the GPU beside them.
func wellBound(rank int, changes ...change) *binding.Task {
	t := &binding.Task{
		Job: new(7), Rank: &rank, Machine: twoSockets.machine(), CPUsPerTask: new(4),
		GPUSource: binding.FromNVML, GPUsRequested: new(true), GPUsOnNode: new(4), CUDAVisibleDevices: new("0"),
	}
	onCPUs(2*rank, 2*rank+1, 2*rank+8, 2*rank+9)(t)
	withGPUs(rank)(t)
	for _, change := range changes {
		change(t)
	}
	return t
}

func onCPUs(cpus ...int) change {
	return func(t *binding.Task) {
		t.CPUs, t.NUMANodes = cpuset.Of(cpus...), nil
		t.Cores = t.Machine.CoresOf(t.CPUs)
		for _, n := range t.Machine.NUMA {
			if n.CPUs.Union(t.CPUs).Len() < n.CPUs.Len()+len(cpus) {
				t.NUMANodes = append(t.NUMANodes, n.ID)
			}
		}
	}
}

func withGPUs(gpus ...int) change {
	return func(t *binding.Task) {
		t.GPUs = []binding.GPU{}
		for i, n := range gpus {
			d := t.Machine.GPUs[n]
			t.GPUs = append(t.GPUs, binding.GPU{CUDAIndex: &i, UUID: new(fmt.Sprint("GPU-", n)), Name: new("H100"), PCIAddress: d.Name, NUMANode: d.NUMANode})
		}
	}
}

func asksFor(cpus int) change { return func(t *binding.Task) { t.CPUsPerTask = &cpus } }

// expect compares "SEVERITY CODE RANKS" of each finding, and looks for text in the first.
func expect(t *testing.T, findings []binding.Finding, want, text string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Code, " ", f.Ranks))
	}
	if strings.Join(got, "; ") != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	if want != "" && !strings.Contains(findings[0].Message+" "+findings[0].Fix, text) {
		t.Errorf("%+v lacks %q", findings[0], text)
	}
}

func TestTask(t *testing.T) {
	rdma := func(t *binding.Task) { t.Machine.RDMA = []binding.Device{{Name: "mlx5_0"}} }
	memlock := func(t *binding.Task) { t.Memlock = new(uint64(64 << 10)) }
	mixed := func(t *binding.Task) { t.GPUs[1].Name = new("A100") }
	sixThreads := func(t *binding.Task) { t.OMPThreads = new(6) }
	for _, c := range []struct {
		name       string
		changes    []change
		want, text string
	}{
		{"well bound", nil, "", ""},
		{"fewer CPUs", []change{onCPUs(0, 8)}, "warning fewer-cpus-than-requested [0]", "has 2 CPUs but asked for 4. Pass srun `--cpus-per-task=4 --cpu-bind=cores`"},
		{"fewer CPUs, since OpenMP has pinned the thread", []change{onCPUs(0), func(t *binding.Task) { t.OMPPinned = true }}, "", ""},
		{"fewer CPUs under mpirun", []change{onCPUs(0, 8), func(t *binding.Task) { t.Mpirun = true }}, "warning fewer-cpus-than-requested [0]", "mpirun `--bind-to none`"},
		{"fewer CPUs in the batch script", []change{onCPUs(0, 8), func(t *binding.Task) { t.Step = new("batch") }}, "warning fewer-cpus-than-requested [0]", "Pass sbatch"},
		{"two NUMA nodes", []change{onCPUs(3, 4, 11, 12)}, "warning cpus-span-numa [0]", "4 CPUs lie in 2 NUMA nodes"},
		{"two NUMA nodes, with too many cores for one", []change{onCPUs(0, 1, 2, 3, 4)}, "", ""},
		{"too many threads", []change{sixThreads}, "warning threads-exceed-cpus [0]", "`OMP_NUM_THREADS=4`, or pass srun `--cpus-per-task=6`"},
		{"too many processes", []change{func(t *binding.Task) { t.BusyProcesses = 5 }}, "warning cpus-shared [0]", "5 busy processes of one task compete for 4 CPUs"},
		{"memlock without RDMA", []change{memlock}, "", ""},
		{"memlock", []change{rdma, memlock}, "warning memlock-low [0]", "only 64 KiB. Pass srun `--propagate=NONE`"},
		{"hard memlock", []change{rdma, memlock, func(t *binding.Task) { t.MemlockHard = t.Memlock }}, "warning memlock-low [0]", "Ask an admin"},
		{"far GPU", []change{withGPUs(2)}, "warning gpu-far-from-cpus [0]", "--gpus-per-task=1 --cpus-per-task=4 --gres-flags=enforce-binding"},
		{"one near GPU and one far", []change{withGPUs(1, 2)}, "", ""},
		{"all of the step's GPUs", []change{withGPUs(2, 3), func(t *binding.Task) { t.GPUsOnNode = new(2) }}, "", ""},
		{"no GPU", []change{withGPUs()}, "warning no-gpu-visible [0]", "can open none"},
		{"no GPU, and none asked for", []change{withGPUs(), func(t *binding.Task) { t.GPUsRequested = new(false) }}, "", ""},
		{"a GPU that CUDA does not show", []change{func(t *binding.Task) { t.GPUs[0].CUDAIndex = nil }}, "warning no-gpu-visible [0]", "CUDA shows the task none"},
		{"an index past the GPUs", []change{func(t *binding.Task) { t.CUDADropped = "5" }}, "warning cuda-visible-devices-invalid [0]", `CUDA drops "5"`},
		{"GPUs hidden on purpose", []change{func(t *binding.Task) { t.CUDADropped, t.CUDAVisibleDevices = "-1", new("-1") }}, "", ""},
		{"mixed models", []change{withGPUs(0, 1), mixed}, "note cuda-order-uncertain [0]", "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		{"mixed models in PCI order", []change{withGPUs(0, 1), mixed, func(t *binding.Task) { t.CUDADeviceOrder = new("PCI_BUS_ID") }}, "", ""},
		{"GPUs behind a device cgroup", []change{func(t *binding.Task) { t.GPUs, t.GPUsHidden = nil, true }}, "note gpus-not-known [0]", "--task-prolog"},
		{"NVML hangs", []change{func(t *binding.Task) { t.GPUFailure = &gpu.Failure{Reason: "it hangs"} }}, "warning gpu-probe-failed [0]", "Xid"},
		{"NVML is missing", []change{func(t *binding.Task) {
			t.GPUSource, t.GPUFailure = binding.FromKernel, &gpu.Failure{Reason: "no NVML", Absent: true}
		}}, "note gpu-probe-failed [0]", "read from the driver's files: no NVML"},
		{"incomplete", []change{func(t *binding.Task) { t.Incomplete = true }}, "warning record-incomplete [0]", "overloaded"},
		{"two workers with one fault", []change{func(t *binding.Task) {
			t.Workers = []binding.Task{*wellBound(0, sixThreads), *wellBound(1, sixThreads)}
		}}, "warning threads-exceed-cpus [0]", "6 threads on 4 CPUs"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, Task(wellBound(0, c.changes...)), c.want, c.text) })
	}
}

func TestNode(t *testing.T) {
	pair := func(first, second []change) []*binding.Task {
		return []*binding.Task{wellBound(0, first...), wellBound(1, second...)}
	}
	both := func(changes ...change) []*binding.Task { return pair(changes, changes) }
	quota := func(cpus float64) change { return func(t *binding.Task) { t.CPUQuota = &cpus } }
	for _, c := range []struct {
		name       string
		tasks      []*binding.Task
		want, text string
	}{
		{"well bound", []*binding.Task{wellBound(0), wellBound(1), wellBound(2), wellBound(3)}, "", ""},
		{"one mask", both(onCPUs(0, 1, 8, 9)), "warning cpus-shared [0 1]", "2 ranks compete for 4 CPUs"},
		{"one mask with room for each", both(onCPUs(0, 1, 8, 9), asksFor(2)), "note cpus-shared [0 1]", "float over the same 4 CPUs"},
		{"masks that overlap", append(pair(nil, []change{onCPUs(1, 2, 9, 10)}), wellBound(3)), "warning cpus-shared [0 1]", "have CPUs in common"},
		{"sibling threads", pair([]change{onCPUs(0, 1)}, []change{onCPUs(8, 9)}), "warning core-shared [0 1]", "--ntasks-per-core=1"},
		{"one GPU", both(withGPUs(0)), "warning gpu-shared [0 1]", "--gpus-per-task=1"},
		{"one GPU, shared on purpose", both(withGPUs(0), func(t *binding.Task) { t.GPUSharing = true }), "note gpu-shared [0 1]", "same single GPU"},
		{"the same several GPUs", both(withGPUs(0, 1)), "", ""},
		{"one AMD GPU", both(func(t *binding.Task) { t.AMDGPU = "0" }), "warning gpu-shared [0 1]", "ROCR_VISIBLE_DEVICES"},
		{"workers on one GPU", []*binding.Task{wellBound(0, func(t *binding.Task) {
			t.Workers = []binding.Task{*wellBound(0), *wellBound(1, withGPUs(0))}
		})}, "warning gpu-shared [0]", "2 workers have the same single GPU. Pass srun `--gpus-per-task=2`"},
		{"a quota that suffices", both(quota(8)), "", ""},
		{"a low quota", both(quota(2.5)), "warning cpu-quota-below-cpus [0 1]", "limit to 8, or use at most 2 CPUs"},
		{"a quota that is just short", both(quota(7.9)), "note cpu-quota-below-cpus [0 1]", "quota of 7.9"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var allocations []Allocation
			for _, task := range c.tasks {
				allocations = append(allocations, Allocations(task)...)
			}
			expect(t, Node(twoSockets.machine(), allocations), c.want, c.text)
		})
	}
}
