package taskinfo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/taskinfo/internal/binding"
)

// busy has two of the server's GPUs under a device cgroup, and limits at several levels.
func busy() tree {
	return server().allow("nvidia1", "nvidia4").
		task("0-13,112-125", "SLURM_PROCID=3 SLURM_LOCALID=3 SLURM_CPUS_PER_TASK=28 SLURM_STEP_GPUS=0,5 CUDA_VISIBLE_DEVICES=1,0 OMP_NUM_THREADS=32 TOKEN=secret").
		with("proc/self/cgroup", "0::/slurm/job_41/step_0\n").
		with("sys/fs/cgroup/cpu.max", "22000000 100000\n").with("sys/fs/cgroup/memory.max", "2000000000000\n").
		with("sys/fs/cgroup/slurm/job_41/memory.max", "68719476736\n").with("sys/fs/cgroup/slurm/job_41/step_0/memory.max", "max\n")
}

func TestFormats(t *testing.T) {
	s := busy().write(t)
	if got, want := report(t, s, Line), "SLURM_TASK_INFO node=worker-0 rank=3 cpu=0-13,112-125 gpu=0A,A0 cuda_dev=1,0\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	var indented bytes.Buffer
	check(t, json.Indent(&indented, []byte(report(t, s, JSON)), "", " "))
	golden(t, "task.json", indented.String())
	golden(t, "task.txt", report(t, s, Table))
	golden(t, "mig.txt", report(t, splitGPU().allow("nvidia0", "nvidia-caps/nvidia-cap22").task("0,8", "CUDA_VISIBLE_DEVICES=MIG-5f").write(t), Table))
	golden(t, "virtual-map.txt", report(t, virtual().task("0-1", "SLURM_PROCID=7 CUDA_VISIBLE_DEVICES=1").write(t), Map))
	if got := report(t, splitGPU().task("0", "").write(t), Line); !strings.HasSuffix(got, " gpu=07 cuda_dev=\n") {
		t.Errorf("a split GPU is one GPU, but got %s", got)
	}
}

func TestFindingsOfOneTask(t *testing.T) {
	const lowLock = "Max locked memory         8388608              unlimited            bytes\n"
	small := func() tree { return machine(2, 4, 2) }
	pair := func() tree { return small().gpu(0, "0000:10", "0000:11:00.0", 0).gpu(1, "0000:80", "0000:81:00.0", 1) }
	mixed := func() tree {
		return pair().with("proc/driver/nvidia/gpus/0000:11:00.0/information", "Model: NVIDIA L4\nDevice Minor: 0\n")
	}
	nic := func() tree { return small().with("sys/class/infiniband/mlx5_0/node_type", "1") }
	for name, c := range map[string]struct {
		tree tree
		want string
	}{
		"all GPUs":            {pair().task("0", "SLURM_STEP_GPUS=0,1 CUDA_VISIBLE_DEVICES=0,1"), ""},
		"all GPUs, all far":   {small().gpu(0, "0000:80", "0000:81:00.0", 1).gpu(1, "0000:80", "0000:82:00.0", 1).task("0", "CUDA_VISIBLE_DEVICES=0,1"), ""},
		"the whole node":      {server().task("0-223", "SLURM_CPUS_PER_TASK=224 SLURM_GPUS_ON_NODE=8"), ""},
		"its own GPU 0":       {pair().allow("nvidia1").task("4", "SLURM_STEP_GPUS=1 CUDA_VISIBLE_DEVICES=0"), ""},
		"NUMA node -1":        {virtual().task("4", "CUDA_VISIBLE_DEVICES=0"), ""},
		"no CPUs at the GPU":  {memoryOnly().task("0", "CUDA_VISIBLE_DEVICES=0"), ""},
		"no GPUs":             {small().task("0", "CUDA_VISIBLE_DEVICES=0"), ""},
		"no GPUs in the step": {pair().allow().task("0", "SLURM_JOB_GPUS=0 SLURM_GPUS_PER_TASK=1"), ""},
		"hidden on purpose":   {pair().task("0", "CUDA_VISIBLE_DEVICES=-1"), ""},
		"AMD's GPUs":          {small().with("sys/class/kfd/kfd/dev", "").task("0", "SLURM_STEP_GPUS=0"), ""},
		"an unnamed instance": {splitGPU().task("0", "SLURM_STEP_GPUS=1 CUDA_VISIBLE_DEVICES=MIG-5f"), ""},
		"4096 CPUs":           {machine(1, 1, 1).task("0-4095", "SLURM_CPUS_PER_TASK=4096"), ""},

		"fewer CPUs": {small().task("0", "SLURM_CPUS_PER_TASK=2"), "fewer-cpus-than-requested"},
		"another part's --cpus-per-task": {small().task("0",
			"SLURM_CPUS_PER_TASK=2 SLURM_TRES_PER_TASK_HET_GROUP_1=cpu=2 SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_0=worker-[0-3]"), ""},
		"its own part's": {small().task("0",
			"SLURM_CPUS_PER_TASK=2 SLURM_TRES_PER_TASK_HET_GROUP_1=cpu=2 SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_1=worker-[0-3]"), "fewer-cpus-than-requested"},
		"as 23.11 writes it": {small().task("0",
			"SLURM_CPUS_PER_TASK=2 SLURM_TRES_PER_TASK_HET_GROUP_1=cpu:2 SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_1=worker-[0-3]"), "fewer-cpus-than-requested"},
		"salloc's shell":        {small().task("0", "").with("proc/self/environ", "SLURM_JOB_ID=1\r\nSLURM_CPUS_PER_TASK=2\r\n"), ""},
		"pinned by OpenMP":      {small().task("0", "SLURM_CPUS_PER_TASK=2 OMP_NUM_THREADS=2 OMP_PROC_BIND=true"), ""},
		"a far GPU, unasked":    {small().gpu(0, "0000:80", "0000:81:00.0", 1).task("0", ""), ""},
		"all the step's GPUs":   {server().task("0", "SLURM_GPUS_ON_NODE=2 CUDA_VISIBLE_DEVICES=6,7"), ""},
		"two of them":           {server().task("0", "SLURM_GPUS_ON_NODE=8 CUDA_VISIBLE_DEVICES=6,7"), "gpu-far-from-cpus"},
		"devices not known":     {pair().allow("unknown").task("0", "SLURM_GPUS_ON_NODE=2"), "(gpus-not-known)"},
		"a quota for all ranks": {small().with("sys/fs/cgroup/cpu.max", "400000 100000").task("0-1", "SLURM_CPUS_ON_NODE=8 SLURM_GTIDS=0,1,2,3"), "cpu-quota-below-cpus"},
		"straddling":            {small().task("3-4", ""), "cpus-span-numa"},
		"too many cores":        {small().task("0-4", ""), ""},
		"too many threads":      {small().task("0-1", "OMP_NUM_THREADS=4,2"), "threads-exceed-cpus"},
		"far":                   {pair().task("0", "CUDA_VISIBLE_DEVICES=1"), "gpu-far-from-cpus"},
		"far by UUID":           {pair().task("4", "CUDA_VISIBLE_DEVICES=GPU-000"), "gpu-far-from-cpus"},
		"an empty variable":     {pair().task("0", "SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES="), "no-gpu-visible"},
		"no driver":             {small().task("0", "SLURM_GPUS_ON_NODE=1"), "no-gpu-visible"},
		"the node's index":      {pair().allow("nvidia1").task("4", "SLURM_STEP_GPUS=1 CUDA_VISIBLE_DEVICES=1"), "cuda-visible-devices-invalid no-gpu-visible"},
		"one bad entry":         {pair().task("0", "CUDA_VISIBLE_DEVICES=0,7,1"), "cuda-visible-devices-invalid"},
		"mixed models":          {mixed().task("0", "CUDA_VISIBLE_DEVICES=1"), "(cuda-order-uncertain)"},
		"mixed, in order":       {mixed().task("0", "CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID"), "gpu-far-from-cpus"},

		"little locked memory": {nic().with("proc/self/limits", lowLock).task("0", ""), "memlock-low"},
		"and no RDMA":          {small().with("proc/self/limits", lowLock).task("0", ""), ""},
		"more than there is":   {nic().with("proc/self/limits", "Max locked memory 9000000000000 9000000000000 bytes").task("0", ""), ""},

		"a quota":           {small().with("sys/fs/cgroup/cpu.max", "150000 100000").task("0-1", ""), "cpu-quota-below-cpus"},
		"a sliver less":     {small().with("sys/fs/cgroup/cpu.max", "1550000 100000").task("0-15", ""), "(cpu-quota-below-cpus)"},
		"an unbound task":   {small().with("sys/fs/cgroup/cpu.max", "400000 100000").task("0-15", "SLURM_CPUS_ON_NODE=2"), ""},
		"another's quota":   {small().with("proc/self/cgroup", "0::/../other").with("sys/fs/cgroup/cpu.max", "100000 100000").task("0-1", ""), ""},
		"v1, and no quota":  {small().with("proc/self/cgroup", "3:cpu,cpuacct:/\n").with("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1").task("0-1", ""), ""},
		"v1 in a container": {small().with("proc/self/cgroup", "3:cpu,cpuacct:/kubepods/pod1\n0::/\n").with("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000").with("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000").task("0-1", ""), "cpu-quota-below-cpus"},
	} {
		if got := codes(record(t, c.tree.write(t)).Findings); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestACaptureGivesTheSameReportAndNoSecret(t *testing.T) {
	for _, m := range []tree{busy(), splitGPU().allow("nvidia0", "nvidia-caps/nvidia-cap13").task("0", ""), virtual().allow().task("0", "")} {
		s, saved := m.write(t), Subject{Root: filepath.Join(t.TempDir(), "new/capture")}
		check(t, Capture(t.Context(), s, saved.Root))
		check(t, os.RemoveAll(s.Root))
		if got, want := report(t, saved, JSON), report(t, m.write(t), JSON); got != want {
			t.Errorf("got  %swant %s", got, want)
		}
		check(t, filepath.WalkDir(saved.Root, func(path string, _ fs.DirEntry, err error) error {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte("secret")) {
				t.Errorf("%s has the secret", path)
			}
			return err
		}))
	}
}

func TestAnotherProcess(t *testing.T) {
	first := strconv.Itoa(record(t, Subject{}).CPUs.List()[0])
	child := exec.Command("taskset", "--cpu-list", first, "sh", "-c", "echo; read line")
	child.Env = []string{"PATH=" + os.Getenv("PATH"), "SLURM_PROCID=9", "OMP_NUM_THREADS=2"}
	_, err := child.StdinPipe()
	check(t, err)
	started, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	_, err = started.Read(make([]byte, 1))
	check(t, err)

	live, saved := Subject{PID: child.Process.Pid, GPUSource: "kernel"}, Subject{Root: t.TempDir()}
	check(t, Capture(t.Context(), live, saved.Root))
	for _, s := range []Subject{live, saved} {
		if got := record(t, s); binding.Value(got.Rank) != 9 || got.CPUs.String() != first || !strings.Contains(codes(got.Findings), "threads-exceed-cpus") {
			t.Errorf("%+v gave %s", s, binding.JSON(&got))
		}
	}
}

func TestNoValueAddsALineToTheProlog(t *testing.T) {
	value := rapid.StringOf(rapid.OneOf(rapid.RuneFrom([]rune("\n\r\x1b\u0085\u2028 export A=1")), rapid.Rune())).Filter(func(s string) bool { return !strings.Contains(s, "\x00") })
	proptest.Check(t, func(r *rapid.T) {
		for _, name := range []string{"SLURMD_NODENAME", "SLURM_PROCID", "SLURM_STEP_ID", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"} {
			t.Setenv(name, value.Draw(r, name))
		}
		line := Prolog("kernel", rapid.Bool().Draw(r, "full"))
		if !strings.HasPrefix(line, "print SLURM_TASK_INFO ") || strings.IndexAny(line, "\n\r\x1b") != len(line)-1 {
			r.Fatalf("got %q", line)
		}
	})
}

// FuzzTree puts any text in one of the files that a report reads.
func FuzzTree(f *testing.F) {
	m := splitGPU().task("0", "").with("proc/self/cgroup", "0::/a").with("sys/fs/cgroup/cpu.max", "max").with("sys/class/infiniband/a/x", "")
	names := []string{
		"proc/self/status", "proc/self/environ", "proc/self/cgroup", "proc/self/limits", "proc/meminfo", "sys/fs/cgroup/cpu.max",
		"sys/devices/system/node/node0/cpulist", "sys/devices/system/cpu/cpu0/topology/thread_siblings_list",
		"proc/driver/nvidia/gpus/0000:07:00.0/information", "proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0/access",
	}
	s := m.write(f)
	for i, name := range names {
		f.Add(uint8(i), m[name])
	}
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		name := names[int(which)%len(names)]
		check(t, os.WriteFile(filepath.Join(s.Root, name), []byte(content), 0o644))
		defer func() { check(t, os.WriteFile(filepath.Join(s.Root, name), []byte(m[name]), 0o644)) }()
		for _, format := range []Format{Table, Map, JSON} {
			if r, err := Task(t.Context(), s, format, false); err == nil && (r.Text == "" || strings.Contains(r.Text, "\x1b")) {
				t.Fatalf("%s gave %q", format, r.Text)
			}
		}
	})
}

func TestOddKernelFiles(t *testing.T) {
	const cpus = "sys/devices/system/cpu/"
	withNULs := machine(2, 1, 1)
	for name, content := range withNULs {
		withNULs[name] = content + "\x00"
	}
	for name, c := range map[string]struct {
		tree tree
		want string
	}{
		"a NUL after each list": {withNULs, "[[0] [1]] [{0 0} {1 1}]"},
		"an offline CPU":        {machine(1, 2, 1).with(cpus+"cpu0/online", "0\n"), "[[1]] [{0 1}]"},
		"an offline thread":     {machine(1, 2, 2).with(cpus+"online", "0-2\n"), "[[0 2] [1]] [{0 0-2}]"},
	} {
		m := record(t, c.tree.task("1", "").write(t)).Machine
		if got := fmt.Sprint(m.CoreList(), m.NUMA); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestSpecialSteps(t *testing.T) {
	for id, want := range map[string]string{"-5": "batch", "4294967291": "batch", "-4": "extern", "-6": "interactive", "5": "5"} {
		if got := binding.Value(record(t, machine(1, 1, 1).task("0", "SLURM_STEP_ID="+id).write(t)).Step); got != want {
			t.Errorf("SLURM_STEP_ID=%s gave the step %q", id, got)
		}
	}
}

func TestEachLineOfATableNamesItsRank(t *testing.T) {
	for _, format := range []Format{Table, Map} {
		r, err := Task(t.Context(), machine(1, 2, 1).task("1", "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2").write(t), format, true)
		if check(t, err); strings.Count("\n"+r.Text, "\nrank 1:") != strings.Count(r.Text, "\n") {
			t.Errorf("got\n%s", r.Text)
		}
	}
}

func TestBusyChildrenOnOneCPU(t *testing.T) {
	first, job := strconv.Itoa(record(t, Subject{}).CPUs.List()[0]), os.Getpid()
	for i, c := range []struct{ children, want string }{
		{"spin & spin &", "2 busy processes of one task compete for 1 CPU."},
		{"spin & sleep 60 &", ""},
	} {
		task := exec.Command("taskset", "--cpu-list", first, "sh", "-c", "spin() { while :; do :; done; }; "+c.children+" echo; wait")
		task.Env = []string{"PATH=" + os.Getenv("PATH"), fmt.Sprint("SLURM_JOB_ID=", job+i), "SLURM_TASK_PID=2", "SLURM_STEP_ID=0", "SLURM_PROCID=0"}
		task.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		started, err := task.StdoutPipe()
		check(t, errors.Join(err, task.Start()))
		_, err = started.Read(make([]byte, 1))
		var got []string
		// A child that has only just started is busy too.
		for range 20 {
			lines, nodeErr := Node(t.Context(), job+i)
			got, err = nil, errors.Join(err, nodeErr)
			for _, f := range summaryOf(t, lines).Findings {
				if f.Code == "cpus-shared" {
					got = append(got, f.Message)
				}
			}
			if strings.Join(got, "") == c.want {
				break
			}
		}
		_, _ = syscall.Kill(-task.Process.Pid, syscall.SIGKILL), task.Wait()
		if check(t, err); strings.Join(got, "") != c.want {
			t.Errorf("%s gave %q", c.children, got)
		}
	}
}
