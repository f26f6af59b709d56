package judge

import (
	"slices"

	"sagent/internal/cpuset"
)

// crowd is seats that are joined by what they have in common.
type crowd struct {
	seats []Seat
	cpus  cpuset.Set
	parts int // how many smaller crowds it was joined from
}

// alone gives each mask a crowd.
func alone(seats []Seat) []crowd {
	at, crowds := map[cpuset.Set]int{}, make([]crowd, 0, len(seats))
	for i, s := range seats {
		if known, ok := at[s.cpus]; ok {
			crowds[known].seats = append(crowds[known].seats, s)
		} else if !s.cpus.Empty() {
			at[s.cpus], crowds = len(crowds), append(crowds, crowd{seats: slices.Clip(seats[i : i+1]), cpus: s.cpus})
		}
	}
	return crowds
}

// linked joins the crowds that hold something in common, directly or through others.
func linked(crowds []crowd, holds func(cpuset.Set) cpuset.Set) []crowd {
	// holder and at count from 1, so that 0 is none.
	leader, at, holder := make([]int, len(crowds)), make([]int, len(crowds)), make([]int32, 0, 512)
	find := func(i int) int {
		for leader[i] != i {
			i, leader[i] = leader[i], leader[leader[i]]
		}
		return i
	}
	for i, c := range crowds {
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
	joined := make([]crowd, 0, len(crowds))
	for i, c := range crowds {
		if at[find(i)] == 0 {
			joined, at[find(i)] = append(joined, crowd{slices.Clip(c.seats), c.cpus, 1}), len(joined)+1
			continue
		}
		j := &joined[at[find(i)]-1]
		j.seats, j.cpus, j.parts = append(j.seats, c.seats...), j.cpus.Union(c.cpus), j.parts+1
	}
	return joined
}
