package fleet

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"

	"sagent/internal/atomicfile"
	"sagent/internal/hint"
)

// inputInMemory is how much of a stream is kept without a temporary file.
const inputInMemory = 4 << 20

// Input gives each node all of one input. It reads a stream only as far as some node has got.
type Input struct {
	file *io.SectionReader // where the input is one

	stream  io.Reader
	filling sync.Mutex

	mu    sync.Mutex
	start []byte
	rest  *os.File
	size  int64
	end   error // io.EOF, or why no more can be kept
}

// NewInput reads nothing yet.
func NewInput(from io.Reader) *Input {
	if file, ok := from.(*io.SectionReader); ok && file.Size() < math.MaxInt64/2 {
		return &Input{file: file}
	}
	return &Input{stream: from}
}

// Open returns the input from its start. An error must end the command, or it would take a part for the whole.
func (in *Input) Open() io.Reader { return &inputReader{in: in} }

// Err says why no node can get all of the input. It may be called on nil.
func (in *Input) Err() error {
	if in == nil {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if errors.Is(in.end, io.EOF) {
		return nil
	}
	return in.end
}

type inputReader struct {
	in     *Input
	offset int64
}

func (r *inputReader) Read(out []byte) (n int, err error) {
	if r.in.file != nil {
		n, err = r.in.readFile(out, r.offset)
	} else {
		n, err = r.in.readStream(out, r.offset)
	}
	r.offset += int64(n)
	return n, err
}

func (in *Input) readFile(out []byte, offset int64) (int, error) {
	n, err := in.file.ReadAt(out, offset)
	if errors.Is(err, io.EOF) && offset+int64(n) < in.file.Size() {
		err = hint.With(errors.New("the file became shorter meanwhile"), "give it a file that the command does not write to")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.end = err
	}
	return n, err
}

func (in *Input) readStream(out []byte, offset int64) (int, error) {
	for {
		if n, err := in.readKept(out, offset); n > 0 || err != nil {
			return n, err
		}
		in.filling.Lock()
		if n, err := in.readKept(out[:1], offset); n == 0 && err == nil { // no other node was first
			n, err = in.stream.Read(out)
			in.keep(out[:n], err)
		}
		in.filling.Unlock()
	}
}

func (in *Input) readKept(out []byte, offset int64) (int, error) {
	in.mu.Lock()
	start, rest, size, end := in.start, in.rest, in.size, in.end
	in.mu.Unlock()
	switch {
	case offset < int64(len(start)):
		return copy(out, start[offset:]), nil
	case offset < size:
		return rest.ReadAt(out[:min(int64(len(out)), size-offset)], offset-int64(len(start)))
	}
	return 0, end
}

func (in *Input) keep(data []byte, end error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.rest == nil && len(in.start)+len(data) <= inputInMemory {
		in.start = append(in.start, data...)
	} else if err := in.spill(data); err != nil {
		in.end = hint.With(fmt.Errorf("no copy of it can be kept in %s: %w", os.TempDir(), atomicfile.Cause(err)),
			"set TMPDIR to a directory with room, or redirect the input from a file, which needs no copy")
		return
	}
	in.size, in.end = in.size+int64(len(data)), end
}

// spill writes to a file without a name, which ends with the process.
func (in *Input) spill(data []byte) (err error) {
	if in.rest == nil {
		if in.rest, err = os.CreateTemp("", "sagent-input"); err != nil {
			return err
		} else if err := os.Remove(in.rest.Name()); err != nil {
			return err
		}
	}
	_, err = in.rest.Write(data)
	return err
}
