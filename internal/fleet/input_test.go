package fleet

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// piped writes in pieces that leave the pipe's pages half empty.
func piped(t *testing.T, data []byte) *os.File {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { _ = r.Close() })
	go func() {
		defer w.Close()
		for len(data) > 0 {
			n, err := w.Write(data[:min(len(data), 2049)])
			if data = data[n:]; err != nil {
				return
			}
		}
	}()
	return r
}

func redirected(t *testing.T, data []byte) *os.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	check(t, os.WriteFile(path, data, 0o600))
	f, err := os.Open(path)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestEveryNodeGetsAllOfTheInput(t *testing.T) {
	for _, size := range []int{0, 1, 70_000, maxPipeSize, 2*inputInMemory + 1} {
		data := make([]byte, size)
		rand.Read(data)
		for _, source := range []*os.File{piped(t, data), redirected(t, data)} {
			in := NewInput(Peek(source))
			read := func() {
				if got, err := io.ReadAll(in.Open()); err != nil || !bytes.Equal(got, data) {
					t.Errorf("%s: got %d of %d bytes, %v", source.Name(), len(got), size, err)
				}
			}
			var first sync.WaitGroup
			for range 3 {
				first.Go(read)
			}
			first.Wait()
			if read(); len(in.start) > inputInMemory {
				t.Errorf("%d bytes are in memory", len(in.start))
			}
		}
	}
}

func TestALoopKeepsItsLines(t *testing.T) {
	list := bytes.Repeat([]byte("line\n"), 30_000)
	for _, source := range []*os.File{piped(t, list), redirected(t, list)} {
		_, err := source.Read(make([]byte, 5))
		check(t, err)
		for _, reader := range []io.Reader{Peek(source), source} {
			if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, list[5:]) {
				t.Errorf("%s: got %d bytes, %v", source.Name(), len(got), err)
			}
		}
	}
}

func TestAPartOfTheInputNeverPassesForAll(t *testing.T) {
	file := redirected(t, []byte("whole"))
	shrunk := NewInput(Peek(file))
	check(t, os.Truncate(file.Name(), 2))
	t.Setenv("TMPDIR", file.Name())
	for want, in := range map[string]*Input{"became shorter": shrunk, "no copy of it": NewInput(bytes.NewBuffer(make([]byte, 2*inputInMemory)))} {
		if _, err := io.Copy(io.Discard, in.Open()); err == nil || !strings.Contains(err.Error(), want) || in.Err() == nil {
			t.Errorf("got %v and %v, want %q", err, in.Err(), want)
		}
	}
}
