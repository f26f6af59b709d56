package prolog

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestThePrologDoesNotWaitForOtherCommandsLibraries(t *testing.T) {
	program := filepath.Join(t.TempDir(), Script)
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", program, "sagent/cmd/sagent").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	trace := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Env = []string{"GODEBUG=inittrace=1", GPUSourceVariable + "=kernel"}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	const late = "init net @"
	if help, prolog := trace("--help"), trace(); !strings.Contains(help, late) || strings.Contains(prolog, late) || !strings.Contains(prolog, "\nprint SLURM_TASK_INFO ") {
		t.Errorf("taskinfo must not import net, unique or a package under vendor/. The prolog printed:\n%s", prolog)
	}
}
