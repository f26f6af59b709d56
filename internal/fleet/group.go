package fleet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/diff"

	"sagent/internal/english"
	"sagent/internal/slurm"
)

const (
	// groupBudget is for all the outputs that differ. Past it, each keeps only minExcerpt bytes.
	groupBudget = 32 << 20
	minExcerpt  = 256
)

// Groups prints each output once, at the end, under the nodes that gave it.
// The commonest is shown whole, and the others by how they differ from it.
func Groups(to io.Writer, parallel int) Sink {
	return &groups{to: to, limit: keepLimit(parallel), room: groupBudget, byOutput: map[outputKey]*group{}}
}

type groups struct {
	to    io.Writer
	limit int

	mu       sync.Mutex
	room     int
	byOutput map[outputKey]*group
}

type outputKey struct {
	stdout, stderr [sha256.Size]byte
	status         int
}

type group struct {
	nodes          []string
	status         int
	stdout, stderr excerpt
}

type excerpt struct {
	text    []byte
	missing int64
}

func (g *groups) Open(string) (Streams, error) {
	stdout, stderr := newCapture(g.limit), newCapture(g.limit)
	return Streams{stdout, stderr, func(r Result) error { g.add(r, stdout, stderr); return nil }}, nil
}

func (g *groups) add(r Result, stdout, stderr *capture) {
	if r.Err != nil && stdout.size+stderr.size == 0 {
		return // the summary has all that is to say
	}
	key := outputKey{[sha256.Size]byte(stdout.sum.Sum(nil)), [sha256.Size]byte(stderr.sum.Sum(nil)), r.Status}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byOutput[key] == nil {
		g.byOutput[key] = &group{status: r.Status, stdout: g.keep(stdout), stderr: g.keep(stderr)}
	}
	g.byOutput[key].nodes = append(g.byOutput[key].nodes, r.Node)
}

func (g *groups) keep(c *capture) excerpt {
	text := c.text()
	if room := max(g.room, minExcerpt); len(text) > room {
		text = text[:wholeRunes(text[:room])]
	}
	g.room -= len(text)
	return excerpt{bytes.Clone(text), c.size - int64(len(text))}
}

func (g *groups) Finish() error {
	all := slices.Collect(maps.Values(g.byOutput))
	for _, one := range all {
		slices.SortFunc(one.nodes, slurm.CompareHosts)
	}
	slices.SortFunc(all, func(a, b *group) int {
		return cmp.Or(len(b.nodes)-len(a.nodes), a.status-b.status, slurm.CompareHosts(a.nodes[0], b.nodes[0]))
	})
	var usual []byte
	for i, one := range all {
		title := fmt.Sprintf("== %s (%s", slurm.FoldHosts(one.nodes), english.Count(len(one.nodes), "node"))
		if one.status != 0 {
			title += fmt.Sprint(", exit status ", one.status)
		}
		text := one.text()
		if i == 0 {
			usual, title = text, title+")"
		} else if changes := differences(usual, text); changes != nil {
			text, title = changes, fmt.Sprintf("\n%s), against the first:", title)
		} else {
			title = "\n" + title + ")"
		}
		if _, err := g.to.Write(append([]byte(title+"\n"), indent(text)...)); err != nil {
			return err
		}
	}
	return nil
}

// text is both streams as they are shown.
func (g *group) text() []byte {
	text := g.stdout.appendTo(nil)
	if len(g.stderr.text) > 0 {
		text = g.stderr.appendTo(append(text, "[standard error]\n"...))
	}
	if len(text) == 0 {
		return []byte("[no output]\n")
	}
	return text
}

func (e excerpt) appendTo(text []byte) []byte {
	if text = appendVisible(text, e.text); len(e.text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	if e.missing > 0 {
		text = fmt.Appendf(text, "[%d more bytes; --output-dir keeps all]\n", e.missing)
	}
	return text
}

// indent keeps a node from printing what looks like a title or the summary.
func indent(text []byte) (indented []byte) {
	for line := range bytes.Lines(text) {
		indented = append(append(indented, "  "...), line...)
	}
	return indented
}

// differences returns a unified diff, or nil if the texts have too little in common for one.
func differences(usual, odd []byte) []byte {
	if len(usual) > 4*len(odd) || bytes.Equal(usual, odd) { // the first also keeps many short texts from costing a long diff each
		return nil
	}
	lines := strings.SplitAfterN(string(diff.Diff("", usual, "", odd)), "\n", 4) // three are its header
	changes := lines[len(lines)-1]
	if added := strings.Count(changes, "\n+"); added == bytes.Count(odd, []byte("\n")) {
		return nil
	}
	return []byte(changes)
}
