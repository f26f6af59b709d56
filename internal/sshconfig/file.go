package sshconfig

import (
	"slices"
	"strings"
)

// file is a config in blocks, each from one Host or Match line to the next. A
// cluster's may have a block for each node, so those are found by name.
type file struct {
	blocks [][]directive
	// named has the blocks that can apply only to that name, and general all others.
	named   map[string][]int
	general []int
}

func newFile(lines []directive) file {
	f := file{named: map[string][]int{}}
	for len(lines) > 0 {
		size := 1 + slices.IndexFunc(lines[1:], func(d directive) bool { return d.keyword == "host" || d.keyword == "match" })
		if size == 0 {
			size = len(lines)
		}
		f.add(lines[:size])
		lines = lines[size:]
	}
	return f
}

func (f *file) add(block []directive) {
	at := len(f.blocks)
	f.blocks = append(f.blocks, block)
	// An included file can ask for a second pass even where it does not apply.
	includes := slices.ContainsFunc(block, func(d directive) bool { return d.keyword == "include" })
	if block[0].keyword != "host" || includes || strings.ContainsAny(strings.Join(block[0].values, ""), "*?!") {
		f.general = append(f.general, at)
		return
	}
	for _, name := range block[0].values {
		f.named[name] = append(f.named[name], at)
	}
}

// linesFor leaves out the blocks that are for other hosts alone.
func (f file) linesFor(host string) (lines []directive) {
	for _, at := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.general, f.named[host])))) {
		lines = append(lines, f.blocks[at]...)
	}
	return lines
}
