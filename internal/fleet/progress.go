package fleet

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"sagent/internal/slurm"
)

// Progress keeps one line at the foot of a terminal. A nil one shows nothing.
type Progress struct {
	terminal io.Writer
	width    func() int
	total    int
	timer    *time.Timer

	mu             sync.Mutex
	running        map[string]bool
	done, failed   int
	shown, stopped bool
}

const redraw = 200 * time.Millisecond

// ShowProgress starts the line. It ends with the plan's run.
func ShowProgress(terminal io.Writer, width func() int, total int) *Progress {
	p := &Progress{terminal: terminal, width: width, total: total, running: map[string]bool{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(redraw, p.draw)
	return p
}

// Above returns a writer that takes the line away first.
func (p *Progress) Above(w io.Writer) io.Writer {
	if p == nil {
		return w
	}
	return above{p, w}
}

type above struct {
	progress *Progress
	to       io.Writer
}

func (a above) Write(data []byte) (int, error) {
	a.progress.mu.Lock()
	defer a.progress.mu.Unlock()
	a.progress.erase()
	return a.to.Write(data)
}

func (p *Progress) change(f func()) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		f()
	}
}

func (p *Progress) began(node string) { p.change(func() { p.running[node] = true }) }

func (p *Progress) ended(r Result) {
	p.change(func() {
		delete(p.running, r.Node)
		p.done, p.failed = p.done+1, p.failed+min(r.Status, 1)
	})
}

func (p *Progress) stop() {
	p.change(func() {
		p.erase()
		p.stopped = true
	})
}

func (p *Progress) draw() {
	p.change(func() {
		if p.stopped {
			return
		}
		line := fmt.Sprintf("%d of %d done", p.done, p.total)
		if p.failed > 0 {
			line += fmt.Sprintf(", %d failed", p.failed)
		}
		line += "; waiting for " + slurm.FoldHosts(slices.Collect(maps.Keys(p.running)))
		// A line that wraps could not be taken away.
		if room := max(p.width(), 20) - 1; len(line) > room {
			line = line[:room-3] + "..."
		}
		fmt.Fprint(p.terminal, "\r", line, "\x1b[K")
		p.shown = true
		p.timer.Reset(redraw)
	})
}

func (p *Progress) erase() {
	if p.shown {
		fmt.Fprint(p.terminal, "\r\x1b[K")
		p.shown = false
	}
}
