package doctor

import (
	"fmt"
	"slices"

	"sagent/internal/english"
	"sagent/internal/slurm"
)

func checkNodes(n *node) Result {
	members, err := afterContact(n, func() ([]slurm.Member, error) { return ask(n, n.slurm.Members) })
	if err != nil {
		return skippedFor(err.Error(), err)
	}
	return judgeNodes(members)
}

func judgeNodes(members []slurm.Member) Result {
	const none = "no node can run a job: "
	all, usable := map[string]bool{}, map[string]bool{}
	for _, m := range members {
		if all[m.Node] = true; m.TakesJobs() && m.Available == "up" {
			usable[m.Node] = true
		}
	}
	switch well := slices.IndexFunc(members, slurm.Member.TakesJobs); {
	case len(usable) > 0:
		return ok(fmt.Sprintf("%d of %s can run jobs", len(usable), english.Count(len(all), "node")))
	case len(all) == 0:
		return failed(none+"no partition has one", "start the workers, and check the Nodes of each partition in slurm.conf")
	case well >= 0:
		m := members[well]
		return failed(none+"the partition "+m.Partition+" is "+m.Available, "run: scontrol update PartitionName="+m.Partition+" State=UP")
	}
	m := members[0]
	state := m.Node + " is " + m.State
	if m.Reason != "" {
		state += fmt.Sprintf(", for %q", m.Reason)
	}
	return failed(none+state+andMore(len(all)),
		"`sinfo -R` gives the reasons; start slurmd where it does not respond, and then run: scontrol update NodeName="+m.Node+" State=RESUME")
}
