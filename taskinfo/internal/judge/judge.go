// Package judge says what is wrong with a binding, and how to fix it. It is a
// pure function of gathered data. In a fix, what to type stands in backquotes.
package judge

import (
	"fmt"
	"slices"

	"sagent/taskinfo/internal/binding"
)

// The codes of the findings.
const (
	FewerCPUs      = "fewer-cpus-than-requested"
	CPUsShared     = "cpus-shared"
	CoreShared     = "core-shared"
	SpanNUMA       = "cpus-span-numa"
	TooManyThreads = "threads-exceed-cpus"
	QuotaLow       = "cpu-quota-below-cpus"
	GPUFar         = "gpu-far-from-cpus"
	GPUShared      = "gpu-shared"
	NoGPU          = "no-gpu-visible"
	DevicesInvalid = "cuda-visible-devices-invalid"
	OrderUncertain = "cuda-order-uncertain"
	GPUsHidden     = "gpus-not-known"
	MemlockLow     = "memlock-low"
	ProbeFailed    = "gpu-probe-failed"
	Incomplete     = "record-incomplete"
)

// NeedFullRecord lists the checks that a five-field line has too little for.
var NeedFullRecord = []string{FewerCPUs, CoreShared, SpanNUMA, TooManyThreads, QuotaLow, GPUFar, NoGPU, OrderUncertain, MemlockLow, ProbeFailed}

// check returns nil when all is well.
type check func(*binding.Task) *binding.Finding

// What Slurm and the node give concerns the task as a whole. How it is used concerns each of its workers.
var (
	ofTask    = []check{incomplete, fewerCPUs, spansNUMA, memlockLow, probeFailed}
	ofProgram = []check{tooManyThreads, tooManyProcesses, gpusHidden, noGPU, devicesInvalid, orderUncertain, gpuFar}
)

// Task returns what one task's record shows by itself, without the checks of Node.
func Task(t *binding.Task) (findings []binding.Finding) {
	run := func(checks []check, subject *binding.Task) {
		for _, check := range checks {
			f := check(subject)
			if f != nil && !slices.ContainsFunc(findings, func(g binding.Finding) bool { return g.Message == f.Message }) {
				if f.Ranks = []int{}; t.Rank != nil {
					f.Ranks = []int{*t.Rank}
				}
				findings = append(findings, *f)
			}
		}
	}
	run(ofTask, t)
	for _, program := range programs(t) {
		run(ofProgram, program)
	}
	return findings
}

// Alone returns all that can be said of a task without the other ranks.
func Alone(t *binding.Task) []binding.Finding {
	return append(append([]binding.Finding{}, Task(t)...), Node(t.Machine, Allocations(t))...)
}

// programs returns a task's workers, or the task itself.
func programs(t *binding.Task) []*binding.Task {
	if len(t.Workers) == 0 {
		return []*binding.Task{t}
	}
	workers := make([]*binding.Task, len(t.Workers))
	for i, w := range t.Workers {
		w.Machine, workers[i] = t.Machine, &w
	}
	return workers
}

func incomplete(t *binding.Task) *binding.Finding {
	if !t.Incomplete {
		return nil
	}
	return warning(Incomplete, "The prolog could not read the task's GPUs, limits and topology in time; the node may be overloaded.",
		"Run `sagent task-info --json` as the task, which has longer.")
}

func warning(code, message, fix string) *binding.Finding {
	return &binding.Finding{Code: code, Severity: binding.Warning, Message: message, Fix: fix}
}

func noteIf(harmless bool, f *binding.Finding) *binding.Finding {
	if harmless {
		f.Severity = binding.Note
	}
	return f
}

// Size writes bytes in the largest unit that suits them.
func Size(bytes uint64) string {
	value, units := float64(bytes), []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}
