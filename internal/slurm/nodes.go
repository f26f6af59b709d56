// Package slurm asks Slurm's own commands about the cluster, reads its config files, and
// reads and writes host lists. Only OverlapStep and TryJob start anything there.
package slurm

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"sagent/internal/hint"
)

// Node is what Slurm knows about a worker.
type Node struct {
	Name, InstanceID string
	Address          string // its NodeAddr
}

// Nodes lists every node. It reads scontrol's text, since not all builds have --json.
func Nodes(ctx context.Context) ([]Node, error) {
	output, err := query(ctx, ", or name the worker with -w", "scontrol", "--all", "show", "nodes")
	return parseNodes(output), err
}

// parseNodes trusts only the start of a line: a Reason or Comment can hold any text.
func parseNodes(output string) (nodes []Node) {
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(line, "NodeName="); ok {
			name, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			nodes = append(nodes, Node{Name: name})
		} else if rest, ok := strings.CutPrefix(line, "   InstanceId="); ok && len(nodes) > 0 {
			id, _, _ := strings.Cut(rest, " InstanceType=")
			nodes[len(nodes)-1].InstanceID = strings.TrimSpace(id)
		} else if rest, ok := strings.CutPrefix(line, "   NodeAddr="); ok && len(nodes) > 0 {
			nodes[len(nodes)-1].Address, _, _ = strings.Cut(strings.TrimSpace(rest), " ")
		}
	}
	return nodes
}

// NodesIn returns the nodes that sinfo shows for these partitions and states.
// Each is a list with commas, or "" for any.
func NodesIn(ctx context.Context, partitions, states string) ([]string, error) {
	args := []string{"--noheader", "--Node", "--format=%N", "--all"}
	if partitions != "" {
		args[3] = "--partition=" + partitions // sinfo refuses the two together
	}
	if states != "" {
		args = append(args, "--states="+states)
	}
	output, err := query(ctx, ", or name the workers with -w", "sinfo", args...)
	if err != nil && strings.Contains(err.Error(), "valid states") {
		return nil, hint.With(fmt.Errorf("Slurm knows no node state %q", states), //nolint:staticcheck // a name
			"use those of `sinfo --states`, such as idle, alloc, mixed, drain, down or no_respond")
	}
	return strings.Fields(output), err
}

// Addresses returns a function that gives a node's NodeAddr, or "" if that is
// not known or just its name. Slurm is asked at the first call.
func Addresses() func(ctx context.Context, node string) string {
	var once sync.Once
	addresses := map[string]string{}
	return func(ctx context.Context, node string) string {
		once.Do(func() {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			nodes, _ := Nodes(ctx) // the caller has a better error: the name did not resolve
			for _, n := range nodes {
				if n.Address != n.Name {
					addresses[n.Name] = n.Address
				}
			}
		})
		return addresses[node]
	}
}
