package judge

import (
	"slices"

	"sagent/internal/cpuset"
)

// overlapGroup is allocations that are joined by what they have in common.
type overlapGroup struct {
	allocations []Allocation
	cpus        cpuset.Set
	parts       int // how many smaller groups it was joined from
}

// groupByMask gives each mask a group.
func groupByMask(allocations []Allocation) []overlapGroup {
	at, groups := map[cpuset.Set]int{}, make([]overlapGroup, 0, len(allocations))
	for i, s := range allocations {
		if known, ok := at[s.cpus]; ok {
			groups[known].allocations = append(groups[known].allocations, s)
		} else if !s.cpus.Empty() {
			at[s.cpus], groups = len(groups), append(groups, overlapGroup{allocations: slices.Clip(allocations[i : i+1]), cpus: s.cpus})
		}
	}
	return groups
}

// mergeOverlapping joins the groups that hold something in common, directly or through others.
func mergeOverlapping(groups []overlapGroup, holds func(cpuset.Set) cpuset.Set) []overlapGroup {
	// holder and at count from 1, so that 0 is none.
	leader, at, holder := make([]int, len(groups)), make([]int, len(groups)), make([]int32, 0, 512)
	find := func(i int) int {
		for leader[i] != i {
			i, leader[i] = leader[i], leader[leader[i]]
		}
		return i
	}
	for i, c := range groups {
		held := holds(c.cpus)
		leader[i], holder = i, append(holder, make([]int32, max(0, held.End()-len(holder)))...)
		for thing := range held.All() {
			if holder[thing] > 0 {
				leader[find(i)] = find(int(holder[thing] - 1))
			} else {
				holder[thing] = int32(i + 1)
			}
		}
	}
	joined := make([]overlapGroup, 0, len(groups))
	for i, c := range groups {
		if at[find(i)] == 0 {
			joined, at[find(i)] = append(joined, overlapGroup{slices.Clip(c.allocations), c.cpus, 1}), len(joined)+1
			continue
		}
		j := &joined[at[find(i)]-1]
		j.allocations, j.cpus, j.parts = append(j.allocations, c.allocations...), j.cpus.Union(c.cpus), j.parts+1
	}
	return joined
}
