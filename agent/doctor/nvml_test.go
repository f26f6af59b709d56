package doctor

import (
	"context"
	"strings"
	"testing"

	"sagent/internal/gpu"
)

func TestNVML(t *testing.T) {
	two := []gpu.Device{{Address: "a"}, {Address: "b"}}
	failing := func(absent bool, reason string) Result {
		return nvmlFacts{given: two, listing: gpu.Listing{Failure: &gpu.Failure{Absent: absent, Reason: reason, NoProbe: strings.Contains(reason, "probe"), Mismatch: strings.Contains(reason, "mismatch")}}}.judge()
	}
	expect(t, []expectation{
		{nvmlFacts{given: two, listing: gpu.Listing{Devices: two, Driver: "580"}}.judge(), OK, "2, with driver 580"},
		{nvmlFacts{given: two, listing: gpu.Listing{Devices: two[:1]}}.judge(), Failed, "GPU at b"},
		{nvmlFacts{err: context.DeadlineExceeded}.judge(), Failed, "Xid"},
		{failing(true, "this build has no NVML probe"), Skipped, "probe"},
		{failing(true, "it is a placeholder"), Failed, "--jail-hook"},
		{failing(false, "Driver/library version mismatch"), Failed, "host's driver"},
		{failing(false, "NVML crashed"), Failed, "drain"},
	})
}
