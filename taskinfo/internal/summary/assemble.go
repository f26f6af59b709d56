package summary

import (
	"bytes"
	"slices"

	"sagent/taskinfo/internal/binding"
)

// assembler joins the pieces of records that Slurm has mixed.
type assembler struct {
	open map[string]*partial
	size int
	lost func(line int)
	// last is the last piece, which a log that has every line twice repeats.
	last []byte
}

type partial struct {
	text   []byte
	pieces int
	line   int // of its first piece
	broken bool
}

// add returns a record and its line, once this piece completes it.
func (a *assembler) add(id string, number int, text []byte, line int) (whole []byte, first int) {
	const mostHeld, overhead = 64 << 20, 256
	if bytes.Equal(text, a.last) {
		return nil, 0
	}
	if a.last = append(a.last[:0], text...); a.size > mostHeld {
		a.giveUp()
	}
	p := a.open[id]
	if p != nil && number == 1 {
		a.lost(p.line)
		a.size, p = a.size-len(p.text)-overhead, nil
	}
	if p == nil {
		p = &partial{line: line}
		a.open[id], a.size = p, a.size+overhead
	}
	text = bytes.TrimSpace(text)
	p.pieces++
	a.size -= len(p.text)
	p.text, p.broken = binding.AppendPiece(p.text, text), p.broken || number != p.pieces
	a.size += len(p.text)
	// Every piece but the last ends between two members.
	if !bytes.HasSuffix(text, []byte("}")) {
		return nil, 0
	}
	delete(a.open, id)
	if a.size -= len(p.text) + overhead; p.broken {
		a.lost(p.line)
		return nil, 0
	}
	return p.text, p.line
}

// giveUp reports the records that are not whole.
func (a *assembler) giveUp() {
	var lines []int
	for _, p := range a.open {
		lines = append(lines, p.line)
	}
	slices.Sort(lines)
	for _, line := range lines {
		a.lost(line)
	}
	clear(a.open)
	a.size = 0
}
