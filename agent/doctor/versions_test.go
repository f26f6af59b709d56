package doctor

import (
	"os/exec"
	"testing"

	"sagent/agent/internal/slurmrpc"
	"sagent/agent/status"
)

func TestVersions(t *testing.T) {
	of := func(here, there slurmrpc.Version) Result { return versionFacts{here: here, there: there}.judge() }
	expect(t, []expectation{
		{of(slurmrpc.V2411, slurmrpc.V2511), OK, "24.11 here and 25.11 on"},
		{of(slurmrpc.V2311, slurmrpc.V2505), Warning, "next release"},
		{of(slurmrpc.V2311, slurmrpc.V2511), Failed, "three before it"},
		{of(slurmrpc.V2505, slurmrpc.V2411), Failed, "25.05 here"},
		{of(slurmrpc.V2411, 0), Skipped, "not known"},
		{of(0, 0), Warning, "older than 23.11"},
		{versionFacts{err: exec.ErrNotFound}.judge(), Failed, "slurm-client"},
		{versionFacts{contact: met(status.VersionMismatch)}.judge(), Failed, "is version-mismatch"},
	})
}
