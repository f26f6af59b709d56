package slurm

import (
	"context"
	"strings"
)

// Member is a node in one of its partitions.
type Member struct {
	Node, Partition string
	// Available is the partition's state: up, down, drain or inact.
	Available string
	// State is the node's, such as "idle+drain", and Reason is the one that was given for it, or "".
	State, Reason string
}

// Members lists each node once for each of its partitions.
func (c Cluster) Members(ctx context.Context) ([]Member, error) {
	output, err := c.run(ctx, "sinfo", "--all", "--Node", "--noheader", "--Format=NodeList:|,PartitionName:|,Available:|,StateComplete:|,Reason:")
	return parseMembers(output), err
}

func parseMembers(output string) (all []Member) {
	for line := range strings.Lines(output) {
		if f := strings.SplitN(strings.TrimSpace(line), "|", 5); len(f) == 5 && f[0] != "" {
			if f[4] == "none" {
				f[4] = ""
			}
			all = append(all, Member{f[0], f[1], f[2], f[3], f[4]})
		}
	}
	return all
}

// TakesJobs reports whether the node would start a job once it is free. Slurm powers one up for that.
func (m Member) TakesJobs() bool {
	for part := range strings.SplitSeq(strings.ToLower(m.State), "+") {
		switch strings.TrimRight(part, "*~#!%$@^-") {
		case "down", "drain", "fail", "error", "future", "unknown", "not_responding", "invalid_reg", "maintenance":
			// A node does not respond while it is off or boots.
			if !strings.HasPrefix(part, "not_responding") || !strings.Contains(strings.ToLower(m.State), "power") {
				return false
			}
		}
	}
	return true
}
