package doctor

import (
	"testing"

	"sagent/internal/slurm"
)

func TestNodes(t *testing.T) {
	in := func(node, partition, available, state string) slurm.Member {
		return slurm.Member{Node: node, Partition: partition, Available: available, State: state}
	}
	of := func(members ...slurm.Member) Result { return judgeNodes(members) }
	drained := slurm.Member{Node: "w0", Available: "up", State: "idle+drain", Reason: "bad GPU"}
	expect(t, []expectation{
		{of(drained, in("w1", "a", "up", "allocated"), in("w1", "b", "up", "allocated")), OK, "1 of 2 nodes"},
		{of(in("w1", "a", "up", "idle+cloud+powered_down")), OK, "1 of 1 node"},
		{of(drained, in("w1", "a", "up", "down")), Failed, `w0 is idle+drain, for "bad GPU" (and 1 more)`},
		{of(drained, in("w1", "a", "down", "idle")), Failed, "PartitionName=a State=UP"},
		{of(), Failed, "no partition has one"},
	})
}
