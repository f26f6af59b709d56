package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/slurm"
)

func onInstances(ctx context.Context, values []string) (found []string, err error) {
	nodes, err := slurm.Nodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot look up the instance: %w", err)
	}
	byID := map[string][]string{}
	for _, node := range nodes {
		if node.InstanceID != "" && node.InstanceID != "(null)" {
			byID[node.InstanceID] = append(byID[node.InstanceID], node.Name)
		}
	}
	for _, value := range values {
		ids := []string{value} // an id can have a comma or a space
		if byID[value] == nil {
			ids = splitLists(ids)
		}
		for _, id := range ids {
			switch names := byID[id]; {
			case len(names) == 0:
				//nolint:staticcheck // scripts match these words, capital included
				return nil, hint.With(fmt.Errorf("No node matches the provided instance_id '%s'", id),
					"list the ids with: scontrol show nodes | grep -E 'NodeName|InstanceId'")
			case len(names) > 1:
				return nil, hint.With(fmt.Errorf("the instance '%s' is under several nodes: %s", id, strings.Join(names, ", ")), "choose one with -w")
			}
			found = append(found, byID[id]...)
		}
	}
	return found, nil
}

func ofJobs(ctx context.Context, ids []string) (found []string, err error) {
	for _, id := range ids {
		nodes, known, err := slurm.JobNodes(ctx, id)
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot look up job %s: %w", id, err)
		case !known:
			return nil, hint.With(fmt.Errorf("the controller knows no job %s", id), "for an old job, pass -w \"$(sacct -nXPo NodeList -j "+id+")\"")
		case len(nodes) == 0:
			return nil, hint.With(fmt.Errorf("job %s has no nodes", id), "it has not started; see squeue")
		}
		found = append(found, nodes...)
	}
	return found, nil
}

func inPartitionsAndStates(ctx context.Context, partitions, states []string) (found []string, err error) {
	// One at a time, since sinfo passes over a name that it does not know.
	for _, partition := range partitions {
		nodes, err := slurm.NodesIn(ctx, partition, "")
		if err == nil && len(nodes) == 0 {
			err = hint.With(fmt.Errorf("there is no partition %q, or it has no nodes", partition), "use a name that sinfo lists")
		}
		if err != nil {
			return nil, err
		}
		found = append(found, nodes...)
	}
	if len(states) == 0 {
		return found, nil
	}
	list := strings.Join(states, ",")
	nodes, err := slurm.NodesIn(ctx, "", list)
	if err == nil && len(nodes) == 0 {
		err = hint.With(fmt.Errorf("no node is in the state %s", list), "see sinfo")
	}
	if len(partitions) > 0 {
		nodes = filterHosts(found, nodes, true)
	}
	return nodes, err
}

// checkExcluded refuses a name that may be mistyped, since the node that was meant would get the command.
func checkExcluded(ctx context.Context, excluded, selected []string) error {
	unknown := filterHosts(slices.Clone(excluded), selected, false)
	if len(unknown) == 0 {
		return nil
	}
	nodes, err := slurm.Nodes(ctx)
	if err != nil {
		return hint.With(fmt.Errorf("-x names %.200s, which is not selected, and Slurm cannot be asked whether it exists: %w", slurm.FoldHosts(unknown), err),
			"correct the name, or leave it out of -x")
	}
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	if unknown = filterHosts(unknown, names, false); len(unknown) > 0 {
		return hint.With(fmt.Errorf("-x names %.200s, which is neither selected nor a node that Slurm knows", slurm.FoldHosts(unknown)),
			"use a name that `sinfo -N` lists")
	}
	return nil
}

func everyNode(ctx context.Context) ([]string, error) {
	nodes, err := slurm.NodesIn(ctx, "", "")
	if err == nil && len(nodes) == 0 {
		err = hint.With(errors.New("no partition has a node"), "see sinfo")
	}
	return nodes, err
}
