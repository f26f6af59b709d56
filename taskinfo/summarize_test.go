package taskinfo

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"sagent/internal/cpuset"
	"sagent/internal/hint"
	"sagent/internal/proptest"
	"sagent/taskinfo/internal/binding"
	"sagent/taskinfo/internal/gather"
	"sagent/taskinfo/internal/summary"
)

// short makes five-field lines from "node rank cpus buses variable", with - for an empty field.
func short(tasks ...string) string {
	var log strings.Builder
	for _, task := range tasks {
		f := append(strings.Fields(task), "-", "-")
		for i := range f {
			f[i] = strings.TrimPrefix(f[i], "-")
		}
		fmt.Fprintf(&log, "SLURM_TASK_INFO node=%s rank=%s cpu=%s gpu=%s cuda_dev=%s\n", f[0], f[1], f[2], f[3], f[4])
	}
	return log.String()
}

// full makes the prolog's JSON lines for tasks on one kind of machine. Each is "cpus variables…".
func full(t testing.TB, m tree, tasks ...string) (lines []string) {
	t.Helper()
	s := m.write(t)
	for rank, task := range tasks {
		cpus, variables, _ := strings.Cut(task, " ")
		tree{}.task(cpus, fmt.Sprint(variables, " SLURM_PROCID=", rank)).writeTo(t, s.Root)
		lines = append(lines, report(t, s, FullLine))
	}
	return lines
}

func summarize(t testing.TB, log string, format Format) string {
	t.Helper()
	r, err := Summarize([]string{"-"}, strings.NewReader(log), format)
	check(t, err)
	return r.Text
}

func summaryOf(t testing.TB, log string) (s summary.Summary) {
	t.Helper()
	check(t, json.Unmarshal([]byte(summarize(t, log, JSON)), &s))
	return s
}

// outline writes each step's size, then each finding with its ranks.
func outline(s summary.Summary) string {
	var words []string
	for _, step := range s.Steps {
		words = append(words, strings.TrimPrefix(fmt.Sprintf("%dx%d", step.Count, step.Tasks), "1x"))
	}
	for _, f := range s.Findings {
		words = append(words, strings.TrimSuffix(codes([]binding.Finding{f})+":"+cpuset.Format(f.Ranks), ":"))
	}
	return strings.Join(words, " ")
}

func TestFindingsOfAJob(t *testing.T) {
	join := func(m tree, tasks ...string) string { return strings.Join(full(t, m, tasks...), "") }
	small := func() tree { return machine(2, 4, 2) }
	amd := func() tree { return small().with("sys/class/kfd/kfd/dev", "") }
	const both = " SLURM_STEP_GPUS=0,1 SLURM_GPUS_ON_NODE=2"
	for name, c := range map[string]struct{ log, want string }{
		"each its own GPU 0":  {short("a 0 0 8D 0", "a 1 1 91 0", "b 2 0 8D 0"), "3"},
		"all GPUs":            {short("a 0 0 8D,91 0,1", "a 1 1 8D,91 0,1"), "2"},
		"all on GPU 0":        {short("a 0 0 8D,91 0", "a 1 1 8D,91 0", "a 2 2 8D,91 1"), "3 gpu-shared:0-1"},
		"by UUID":             {short("a 0 0 8D,91 GPU-a1", "a 1 1 8D,91 GPU-a1", "a 2 2 8D,91 GPU-b2"), "3 gpu-shared:0-1"},
		"instances of a GPU":  {short("a 0 0 8D MIG-a1", "a 1 1 8D MIG-b2"), "2"},
		"no GPU asked for":    {short("a 0 0 8D", "a 1 1 8D"), "2"},
		"no GPUs":             {short("a 0 0 - 0", "a 1 1 - 0"), "2"},
		"old 0A and A0":       {short("a 0 0 A 0", "a 1 1 A 0"), "2 (gpu-shared):0-1"},
		"old, three times":    {short("a 0 0 A 0", "a 1 1 A 0", "a 2 2 A 0"), "3 gpu-shared:0-2"},
		"old, both listed":    {short("a 0 0 A,A 0", "a 1 1 A,A 1"), "2"},
		"old, without GPUs":   {"SLURM_TASK_INFO node=a rank=0 cpu=0 gpu=NVIDIA-SMI has failed because, cuda_dev=\n", "1"},
		"old, a bad driver":   {"SLURM_TASK_INFO node=a rank=0 cpu=0 gpu=Failed to initialize NVML cuda_dev=0\n", "1 gpu-probe-failed:0"},
		"an index too high":   {short("a 0 0 8D 1"), "1 cuda-visible-devices-invalid:0"},
		"one CPU":             {short("a 0 0", "a 1 0", "b 2 0", "b 3 1"), "4 cpus-shared:0-1"},
		"floating":            {short("a 0 0-1", "a 1 0-1"), "2 (cpus-shared):0-1"},
		"a chain of overlaps": {short("a 0 0-1", "a 1 2-3", "a 2 1-2", "a 3 4"), "4 cpus-shared:0-2"},

		"a step again":          {short("a 0 0", "a 1 1", "a 1 1", "a 0 0"), "2x2"},
		"on other nodes":        {short("a 0 0", "a 1 0", "b 0 0", "b 1 0"), "2x2 cpus-shared:0-1"},
		"a larger step":         {short("a 0 0", "a 1 1", "b 3 1", "a 0 0", "b 2 0", "a 1 1"), "2 4"},
		"a gap, then a step":    {short("a 0 0", "a 2 2", "a 0 0", "a 1 1", "a 2 2"), "2 3 ranks-missing:1"},
		"a line cut short":      {short("a 0 0") + "SLURM_TASK_INFO node=a ra" + short("a 2 2"), "2 ranks-missing:1 lines-damaged"},
		"a mention":             {short("a 0 0") + "+ grep SLURM_TASK_INFO out\n{\"schema\":1,\"loss\":2}\n", "1"},
		"a rank past the limit": {short("a 0 0", "a 99999999999 0"), "1 lines-damaged"},

		"siblings":              {join(small(), "0", "8", "1,9"), "3 core-shared:0-1"},
		"no room":               {join(small(), "0-1 SLURM_CPUS_PER_TASK=2", "0-1 SLURM_CPUS_PER_TASK=2"), "2 cpus-shared:0-1"},
		"a quota in sum":        {join(small().with("sys/fs/cgroup/cpu.max", "200000 100000"), "0,8", "1,9"), "2 cpu-quota-below-cpus:0-1"},
		"one GPU":               {join(virtual(), "0 CUDA_VISIBLE_DEVICES=1", "1 CUDA_VISIBLE_DEVICES=GPU-1"), "2 gpu-shared:0-1"},
		"shards":                {join(memoryOnly(), "0 CUDA_VISIBLE_DEVICES=0 SLURM_SHARDS_ON_NODE=2", "1 CUDA_VISIBLE_DEVICES=0 SLURM_SHARDS_ON_NODE=2"), "2 (gpu-shared):0-1"},
		"a CPU job":             {join(memoryOnly(), "0", "1"), "2"},
		"AMD, all on one":       {join(amd(), "0 ROCR_VISIBLE_DEVICES=0"+both, "1 ROCR_VISIBLE_DEVICES=0"+both), "2 gpu-shared:0-1"},
		"AMD, through HIP":      {join(amd(), "0 ROCR_VISIBLE_DEVICES=0,1 HIP_VISIBLE_DEVICES=1"+both, "1 ROCR_VISIBLE_DEVICES=1"+both), "2 gpu-shared:0-1"},
		"AMD, one each":         {join(amd(), "0 ROCR_VISIBLE_DEVICES=0"+both, "1 ROCR_VISIBLE_DEVICES=1"+both), "2"},
		"AMD, each its own 0":   {join(amd(), "0 ROCR_VISIBLE_DEVICES=0 SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=2", "1 ROCR_VISIBLE_DEVICES=0 SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=2"), "2"},
		"AMD's variable alone":  {join(small(), "0 ROCR_VISIBLE_DEVICES=0", "1 ROCR_VISIBLE_DEVICES=0"), "2"},
		"the last rank":         {join(small(), "0 SLURM_STEP_NUM_TASKS=2"), "1 ranks-missing:1"},
		"a prolog and its task": {join(small(), "0", "0 SLURM_PROCID=0 OMP_NUM_THREADS=1", "1 SLURM_PROCID=1", "1 SLURM_PROCID=1 OMP_NUM_THREADS=1"), "2x2"},
		"one rank again":        {join(small(), "0", "1", "1 SLURM_PROCID=1"), "2 1"},
		"mixed steps":           {join(small(), "0", "0 SLURM_STEP_ID=1 SLURM_PROCID=0", "1 SLURM_PROCID=1"), "2 1"},
	} {
		if got := outline(summaryOf(t, c.log)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPrologThatGaveUpIsStillOfItsStep(t *testing.T) {
	for name, value := range map[string]string{"SLURMD_NODENAME": "worker-0", "SLURM_JOB_ID": "41", "SLURM_STEP_ID": "0", "SLURM_STEP_GPUS": "0,1"} {
		t.Setenv(name, value)
	}
	cpus := []string{"0", "8", "1,9"}
	whole := full(t, machine(2, 4, 2).with("sys/fs/cgroup/cpu.max", "200000 100000"), cpus...)
	for rank := range cpus {
		t.Setenv("SLURM_PROCID", fmt.Sprint(rank))
		task, lines := gather.Incomplete(), slices.Clone(whole)
		if own := record(t, Subject{GPUSource: "kernel"}).CPUs; task.CPUs != own {
			t.Errorf("it has the CPUs %s, want %s", task.CPUs, own)
		}
		task.CPUs, _ = cpuset.Parse(cpus[rank])
		lines[rank] = prologLine(gather.Subject{}, task)
		log := strings.Join(lines, "")
		s, want := summaryOf(t, log), fmt.Sprintf("3 record-incomplete:%d core-shared:0-1 cpu-quota-below-cpus:0-2", rank)
		if got, kind := outline(s), s.Steps[0].Kinds[0]; got != want || len(s.NotChecked) > 0 || kind.Machine == nil || kind.Rows[rank].GPUs != "?" {
			t.Errorf("got %q, want %q, in\n%s", got, want, summarize(t, log, Table))
		}
	}
}

func TestFoldingGoesByPlaceAndNotByName(t *testing.T) {
	first := full(t, virtual(), "0 CUDA_VISIBLE_DEVICES=1")[0]
	second := full(t, machine(2, 4, 1).gpu(0, "a001:00", "a001:00:00.0", -1).gpu(1, "b002:00", "b002:00:00.0", -1), "0 CUDA_VISIBLE_DEVICES=1 SLURM_PROCID=1 SLURMD_NODENAME=worker-1")[0]
	if kinds := summaryOf(t, second+first).Steps[0].Kinds; len(kinds) != 1 || kinds[0].Rows[0].GPUs != "0002:00:00.0" || kinds[0].Machine.GPUs[1].Name != "0002:00:00.0" {
		t.Errorf("two virtual machines gave %+v", kinds)
	}
	if s := summaryOf(t, short("n1 0 0", "n1 1 0", "n2 0 0", "n2 1 0")); s.Findings[0].Nodes != "n[1-2]" {
		t.Errorf("a finding in two steps is on %s", s.Findings[0].Nodes)
	}
}

func TestOnlyTheOddRowIsMarked(t *testing.T) {
	var log string
	for node, gpus := range [][2]int{{0, 1}, {0, 1}, {0, 0}} {
		first, second := fmt.Sprintf("a00%d:00", node), fmt.Sprintf("b00%d:00", node)
		m := machine(1, 2, 1).gpu(0, first, first+":00.0", -1).gpu(1, second, second+":00.0", -1)
		for cpu, gpu := range gpus {
			log += full(t, m, fmt.Sprintf("%d CUDA_VISIBLE_DEVICES=%d SLURM_PROCID=%d SLURMD_NODENAME=n%d", cpu, gpu, 2*node+cpu, node))[0]
		}
	}
	if got := summarize(t, log, Table); strings.Count(got, "<- differs") != 1 || !strings.Contains(got, "5     1     0     A002:00:00.0  <- differs") {
		t.Errorf("got\n%s", got)
	}
}

// training is three good nodes of eight ranks, and one whose GPUs are crossed over.
func training(t testing.TB) []string {
	var tasks []string
	for rank := range 32 {
		node, local := rank/8, rank%8
		gpu := local
		if node == 2 && (local == 3 || local == 4) {
			gpu = 7 - local
		}
		tasks = append(tasks, fmt.Sprintf("%d-%d,%d-%d SLURMD_NODENAME=worker-%d CUDA_VISIBLE_DEVICES=%d", 14*local, 14*local+11, 112+14*local, 123+14*local, node, gpu))
	}
	return full(t, server(), tasks...)
}

func TestJobFormats(t *testing.T) {
	log := strings.Join(training(t), "")
	golden(t, "job.txt", summarize(t, log, Table))
	golden(t, "job-map.txt", summarize(t, log, Map))
	const parts = " SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_0=cpu-[0-1] SLURM_JOB_NODELIST_HET_GROUP_1=gpu-0 SLURMD_NODENAME="
	golden(t, "parts.txt", summarize(t, strings.Join(full(t, virtual(), "0"+parts+"cpu-0", "0"+parts+"cpu-1", "0"+parts+"gpu-0"), ""), Table))
	golden(t, "short-map.txt", summarize(t, short("a 0 0-15 8D 0", "a 1 12-31 91 0", "a 3 96 99 0")+"SLURM_TASK_INFO node=\x1b[2J", Map))
}

func twice(log string) (doubled string) {
	for line := range strings.Lines(log) {
		doubled += line + line
	}
	return doubled
}

func asDocker(t testing.TB, log string) string {
	var stored bytes.Buffer
	for line := range strings.Lines(log) {
		check(t, json.NewEncoder(&stored).Encode(struct{ Log, Stream string }{line, "stdout"}))
	}
	return stored.String()
}

func TestLogsAsPeopleSaveThem(t *testing.T) {
	clean := short("a 0 0-1 8D,91 0,1", "a 1 2 91 0") + strings.Join(full(t, virtual(), "0 CUDA_VISIBLE_DEVICES=0", "1"), "")
	each := func(before, after string) string {
		return before + strings.ReplaceAll(strings.TrimSuffix(clean, "\n"), "\n", after+before) + after
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, zipErr := io.WriteString(w, clean)
	check(t, errors.Join(err, zipErr, w.Close()))
	want := summarize(t, clean, Table)
	for name, log := range map[string]string{
		"labels and CRLF": each(" 7: ", "\r\n"), "CR": each("", "\r"), "colour": each("\x1b[32m", "\x1b[0m\n"), "print": each("print ", "  \n\n"),
		"a progress bar": each("40%|##  |\r", "\n"), "BOM": "\ufeff" + clean, "UTF-16": utf16, "gzip": zipped.String(),
		"every line twice": twice(clean), "Docker's JSON": asDocker(t, clean), "both": asDocker(t, twice(clean)), "containerd": each("2026-01-05T10:00:00.1Z stdout F ", "\n"),
		"grep's colours":   strings.ReplaceAll(clean, "SLURM_TASK_INFO", "\x1b[01;31m\x1b[KSLURM_TASK_INFO\x1b[m\x1b[K"),
		"no final newline": strings.TrimSpace(clean), "NULs": "\x00\x00\x00" + clean, "a long line": strings.Repeat("#", 9<<20) + clean,
	} {
		if got := summarize(t, log, Table); got != want {
			t.Errorf("%s gave\n%s\nwant\n%s", name, got, want)
		}
	}
	if got := outline(summaryOf(t, zipped.String()[:zipped.Len()-4])); got != "2 2 lines-damaged" {
		t.Errorf("a gzip file that is cut short gave %s", got)
	}
	var members map[string]json.RawMessage
	check(t, json.Unmarshal([]byte(report(t, busy().write(t), JSON)), &members))
	sorted, err := json.MarshalIndent(members, "", "  ")
	check(t, err)
	edited := strings.Replace(string(sorted), `"rank": 3`, `"rank": "2"`, 1)
	if got := outline(summaryOf(t, string(sorted)+edited)); got != "1 threads-exceed-cpus:3 ranks-missing:0-2 lines-damaged" {
		t.Errorf("two records with sorted keys, one of them bad, gave %s", got)
	}
}

func TestRecordsAcrossTheScannersWindows(t *testing.T) {
	const edge = 7 << 20 // of the first window
	filler := strings.Repeat(strings.Repeat("x", 1023)+"\n", 9<<10)
	for _, early := range []int{-1, 0, 1, 5, 30} {
		before := filler[:edge-early] + short("a 0 0") + filler
		s, line := summaryOf(t, before+"SLURM_TASK_INFO node=a\n"+short("a 1 1")), 1+strings.Count(before, "\n")
		if s.Tasks != 2 || len(s.DamagedLines) != 1 || s.DamagedLines[0].Line != line {
			t.Errorf("%d before the edge: got %d tasks and %v, want 2 and line %d", early, s.Tasks, s.DamagedLines, line)
		}
	}
}

// Slurm forwards 1,024 bytes at a time, and mixes the messages of different tasks.
func TestLongRecordsSurviveSlurmsMixing(t *testing.T) {
	records := training(t)[:6]
	want := summarize(t, strings.Join(records, ""), JSON)
	if whole := strings.TrimPrefix(records[0], binding.Marker); len(whole) < 2*1024 || !json.Valid([]byte(whole)) {
		t.Fatalf("this is no long and valid record: %s", whole)
	}
	proptest.Check(t, func(r *rapid.T) {
		labelled, left := rapid.Bool().Draw(r, "labelled"), slices.Clone(records)
		var log strings.Builder
		for len(left) > 0 {
			i := rapid.IntRange(0, len(left)-1).Draw(r, "next")
			message := left[i][:min(1024, len(left[i]))]
			if left[i] = left[i][len(message):]; left[i] == "" {
				left = slices.Delete(left, i, i+1)
			}
			if labelled {
				message = "3: " + strings.TrimSuffix(message, "\n") + "\n"
			}
			log.WriteString(message + rapid.SampledFrom([]string{"", "", "epoch 1 {}\n"}).Draw(r, "noise"))
		}
		forms := []string{log.String(), asDocker(t, log.String())}
		if labelled {
			forms = append(forms, twice(log.String()))
		}
		for _, form := range forms {
			if got := summarize(t, form, JSON); got != want {
				r.Fatalf("got %s", got)
			}
		}
	})
	lost := records[0] + records[1][:1024] + records[1][2048:] + records[2] + records[3][:2048]
	if got := outline(summaryOf(t, lost)); got != "2 ranks-missing:1 lines-damaged" {
		t.Errorf("with pieces lost, got %s", got)
	}
}

func TestTheOrderOfRanksDoesNotMatter(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		var tasks []string
		for rank := range rapid.IntRange(1, 12).Draw(r, "ranks") {
			tasks = append(tasks, fmt.Sprintf(rapid.StringMatching(`n[0-2] %d [0-1]-[1-3] (8D|91|8D,91) [01]`).Draw(r, "task"), rank))
		}
		if got, want := summarize(t, short(rapid.Permutation(tasks).Draw(r, "order")...), JSON), summarize(t, short(tasks...), JSON); got != want {
			r.Fatalf("got  %swant %s", got, want)
		}
	})
}

func TestWhatCannotBeSummarized(t *testing.T) {
	var steps strings.Builder
	for i := range 10_002 {
		steps.WriteString(short(fmt.Sprintf("a 0 %d-%d", i%100, 100+i/100)))
	}
	for want, log := range map[string]io.Reader{
		"it is compressed":                  strings.NewReader("\xfd7zXZ\x00\x00"),
		"gzip: invalid header":              strings.NewReader("\x1f\x8b and then no gzip"),
		"found no task records":             strings.NewReader("hello\n"),
		"only damaged ones, as on line 2":   strings.NewReader("\nSLURM_TASK_INFO {\"sche"),
		"more than 10000 steps that differ": strings.NewReader(steps.String()),
	} {
		if _, err := Summarize([]string{"-"}, log, Table); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("got %v, want %q and a hint", err, want)
		}
	}
	if _, err := Summarize([]string{"-"}, iotest.ErrReader(io.ErrClosedPipe), Table); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func FuzzSummarize(f *testing.F) {
	f.Add(short("a 0 0-1 8D,91 0", "a 1 1 A GPU-1", "a 0 0"))
	f.Add(strings.Join(full(f, splitGPU(), "0", "8 CUDA_VISIBLE_DEVICES=0"), ""))
	f.Add(asDocker(f, twice(strings.Join(training(f)[:2], ""))))
	f.Add(`{"schema":1,"gpu_source":"nvml","cpus":"0","workers":[{"cpus":"0"},{}],"machine":{"cores":[{"cpus":"0-3","threads":[0,2]}]}}`)
	f.Fuzz(func(t *testing.T, log string) {
		for _, format := range []Format{Table, Map} {
			if r, err := Summarize([]string{"-"}, strings.NewReader(log), format); err == nil && (r.Text == "" || strings.ContainsAny(r.Text, "\x1b\r")) {
				t.Fatalf("%s gave %q", format, r.Text)
			}
		}
	})
}
