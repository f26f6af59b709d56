package taskinfo

import (
	"context"
	"time"

	"sagent/taskinfo/internal/gather"
	"sagent/taskinfo/internal/judge"
)

// A prolog holds up its task, so it gives the GPU driver little time, and all else little more.
const (
	prologDriverTime = 1500 * time.Millisecond
	prologTime       = 1650 * time.Millisecond
)

// printOrder starts a line that Slurm copies from a prolog into the job's output.
const printOrder = "print "

// InProlog reports whether this process is a task prolog.
func InProlog() bool { return gather.InProlog() }

// Prolog returns the one line that a task prolog prints, with the whole record
// if full. It cannot fail or be late: what it could not read in time is left out.
func Prolog(gpuSource string, full bool) string {
	ctx, cancel := context.WithTimeout(context.Background(), prologDriverTime)
	defer cancel()
	s := Subject{GPUSource: gpuSource}.toGather()
	s.Brief, s.Prolog = !full, full && InProlog()
	lines := make(chan string, 1)
	go func() {
		defer func() {
			_ = recover()
			close(lines)
		}()
		t, _ := gather.Task(ctx, s) // the caller is always there to be read
		if !full {
			lines <- t.Line() + "\n"
			return
		}
		t.Findings = judge.Alone(&t)
		before := printOrder
		if s.Prolog {
			before = "" // Slurm takes it away
		}
		lines <- fullLine(&t, before)
	}()
	select {
	case line := <-lines:
		if line != "" {
			return printOrder + line
		}
	case <-time.After(prologTime):
	}
	t := gather.FromEnvironment()
	return printOrder + t.Line() + "\n"
}
