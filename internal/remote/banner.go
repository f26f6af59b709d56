package remote

import (
	"bytes"
	"io"
)

// maxHeld bounds what is kept of the output before a command's mark.
const maxHeld = 64 << 10

// afterMark passes on only what follows mark. What comes before is from the user's shell, such as a .bashrc that prints.
type afterMark struct {
	to   io.Writer
	mark []byte // nil once it has come
	held []byte
}

func (a *afterMark) Write(data []byte) (int, error) {
	if a.mark == nil {
		return a.to.Write(data)
	}
	a.held = append(a.held, data...)
	_, output, found := bytes.Cut(a.held, a.mark)
	if !found {
		a.held = a.held[max(len(a.held)-maxHeld, 0):]
		return len(data), nil
	}
	if a.mark, a.held = nil, nil; len(output) == 0 {
		return len(data), nil
	}
	_, err := a.to.Write(output)
	return len(data), err
}
