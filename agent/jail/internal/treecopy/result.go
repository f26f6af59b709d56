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

func (l *recorder) note(event Event, path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := &l.result.Counts[event]
	if count.N++; count.N == 1 || path < count.First {
		count.First = path
	}
	if l.list && event <= InTheWay {
		l.result.Changes = append(l.result.Changes, Change{event, path})
	}
}

func (l *recorder) noteMount(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.result.Mounts = append(l.result.Mounts, path)
}

func (l *recorder) close() Result {
	slices.Sort(l.result.Mounts)
	slices.SortFunc(l.result.Changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return l.result
}
