package doctor

import (
	"fmt"
	"os/exec"
	"testing"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/slurm"
)

func TestSlurmConf(t *testing.T) {
	lacks := func(keys ...string) Result {
		return confFacts{slurmrpc.V2411, fmt.Errorf("scontrol failed: %w", slurm.UnknownKeyError{Keys: keys})}.judge()
	}
	expect(t, []expectation{
		{confFacts{}.judge(), OK, "knows each"},
		{confFacts{err: exec.ErrNotFound}.judge(), Skipped, "not found"},
		{lacks("metricstype"), Failed, "metricstype (from Slurm 25.11), which Slurm 24.11 does not know"},
		{lacks("HealthCheckTimeout", "PrologTimeout"), Failed, "image with Slurm 26.05 or later"},
		{lacks("PrologTimeout", "Novelty"), Failed, "image with the controller's Slurm release"},
		{lacks("HashPlugin"), Failed, "has HashPlugin, which"},
	})
}
