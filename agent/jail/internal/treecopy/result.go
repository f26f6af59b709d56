package treecopy

import (
	"slices"
	"strings"
	"sync"
)

// Event is something that happened to a path.
type Event int

// The first three are changes. The rest say how the copy falls short of its source.
const (
	Added Event = iota
	Replaced
	Adjusted // its owner, mode or attributes
	// InTheWay is a directory where the source has none, or the reverse, or a mount.
	InTheWay
	LostOwner
	LostMode
	LostAttributes
	LostDevice
	LostHardLink
	events
)

// Change is one line of a dry run.
type Change struct {
	Event Event
	Path  string
}

// Count says how often an event happened, and to which path first, in sorted order.
type Count struct {
	N     int
	First string
}

// Result is what a copy did, or in a dry run would do.
type Result struct {
	Counts [events]Count
	// Changes is sorted by path, and also has each path that was in the way.
	Changes []Change
	// Mounts are those of the source, sorted. Each was copied as empty.
	Mounts []string
}

type recorder struct {
	mu     sync.Mutex
	list   bool
	result Result
}

func (r *recorder) note(event Event, path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := &r.result.Counts[event]
	if count.N++; count.N == 1 || path < count.First {
		count.First = path
	}
	if r.list && event <= InTheWay {
		r.result.Changes = append(r.result.Changes, Change{event, path})
	}
}

func (r *recorder) noteMount(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Mounts = append(r.result.Mounts, path)
}

func (r *recorder) close() Result {
	slices.Sort(r.result.Mounts)
	slices.SortFunc(r.result.Changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return r.result
}
