package fleet

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// lineLimit is where a line without an end is broken.
const lineLimit = 64 << 10

// Lines prints each line as it comes, after its node's name.
func Lines(stdout, stderr io.Writer) Sink { return &lines{stdout: stdout, stderr: stderr} }

type lines struct {
	mu             sync.Mutex // the two may be one pipe
	stdout, stderr io.Writer
}

func (l *lines) Open(node string) (Streams, error) {
	out, err := &prefixer{mu: &l.mu, to: l.stdout, prefix: node + ": "}, &prefixer{mu: &l.mu, to: l.stderr, prefix: node + ": "}
	return Streams{out, err, func(Result) error { return errors.Join(out.close(), err.close()) }}, nil
}

func (*lines) Finish() error { return nil }

type prefixer struct {
	mu          *sync.Mutex
	to          io.Writer
	prefix      string
	open, ready []byte
}

func (p *prefixer) Write(data []byte) (int, error) {
	p.open = append(p.open, data...)
	rest := p.open
	for {
		end := bytes.IndexByte(rest[:min(len(rest), lineLimit+1)], '\n') + 1
		if end == 0 && len(rest) > lineLimit {
			end = wholeRunes(rest[:lineLimit])
		} else if end == 0 {
			break
		}
		if err := p.line(rest[:end]); err != nil {
			return 0, err
		}
		rest = rest[end:]
	}
	p.open = append(p.open[:0], rest...)
	return len(data), p.flush()
}

func (p *prefixer) line(text []byte) error {
	if p.ready = appendVisible(append(p.ready, p.prefix...), text); text[len(text)-1] != '\n' {
		p.ready = append(p.ready, '\n')
	}
	if len(p.ready) < 16<<10 {
		return nil
	}
	return p.flush()
}

func (p *prefixer) flush() error {
	if len(p.ready) == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.to.Write(p.ready)
	p.ready = p.ready[:0]
	return err
}

func (p *prefixer) close() error {
	if len(p.open) == 0 {
		return nil
	}
	return errors.Join(p.line(p.open), p.flush())
}
