// Package prolog is the binary as a task prolog, for which every task of a job
// waits. Importing it is enough: a prolog prints its line and exits during this
// package's set-up, before that of the libraries which only other commands use.
//
// Go sets up packages in the order of their paths, each once its imports are
// done. All that imports net waits for a package under vendor/, and so for this one.
package prolog

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sagent/taskinfo"
)

const (
	// Script is the name under which the binary takes itself for a prolog anywhere.
	Script = "slurm_task_info.sh"
	// GPUSourceVariable stands for --gpu-source, since a prolog gets no arguments.
	GPUSourceVariable = "SAGENT_GPU_SOURCE"
)

func init() {
	if len(os.Args) == 1 && (filepath.Base(os.Args[0]) == Script || taskinfo.InProlog()) {
		Print(Choice(GPUSourceVariable))
		os.Exit(0)
	}
}

// Choice returns a variable's value, however people typed it.
func Choice(variable string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(variable))) }

// WantsFullLine reports whether the whole record is to stand in the line.
func WantsFullLine() bool { return Choice("SAGENT_TASK_INFO") == "json" }

// Print cannot fail or hang, since any status but 0 would kill the task.
func Print(gpuSource string) {
	// A signal for the job's program must not end its prolog.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	time.AfterFunc(1800*time.Millisecond, func() { os.Exit(0) }) // nobody may be reading
	_, _ = os.Stdout.WriteString(taskinfo.Prolog(gpuSource, WantsFullLine()))
}
