package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sagent/internal/atomicfile"
	"sagent/internal/hint"
)

// Files writes each node's output, byte for byte, to NODE.out in a directory.
// NODE.err has its standard error, or why it failed, and exists only then.
func Files(dir string) (Sink, error) {
	// What root prints on a host is not for all to read.
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		var trial *os.File
		if trial, err = os.CreateTemp(dir, ".sagent"); err == nil {
			err = errors.Join(trial.Close(), os.Remove(trial.Name()))
		}
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot write to %s: %w", dir, atomicfile.Cause(err)), "give --output-dir a directory of your own")
	}
	return files(dir), nil
}

// files names no file in its errors, so that nodes which fail alike read alike.
type files string

func (dir files) Open(node string) (Streams, error) {
	stdout, stderr := &file{path: filepath.Join(string(dir), node+".out")}, &file{path: filepath.Join(string(dir), node+".err")}
	// An earlier run's files must not pass for this one's, and a link in their place is not followed.
	for _, f := range []*file{stdout, stderr} {
		if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Streams{}, fmt.Errorf("not started, since its file cannot be replaced: %w", atomicfile.Cause(err))
		}
	}
	if _, err := stdout.Write(nil); err != nil {
		return Streams{}, fmt.Errorf("not started, since its file cannot be made: %w", err)
	}
	return Streams{stdout, stderr, func(r Result) (err error) {
		if r.Err != nil {
			_, err = fmt.Fprintln(stderr, "sagent:", r.Err)
		}
		return errors.Join(err, stdout.close(), stderr.close())
	}}, nil
}

func (files) Finish() error { return nil }

// file is made by the first write.
type file struct {
	path string
	open *os.File
}

func (f *file) Write(data []byte) (n int, err error) {
	if f.open == nil {
		f.open, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err == nil {
		n, err = f.open.Write(data)
	}
	return n, atomicfile.Cause(err)
}

func (f *file) close() error {
	if f.open == nil {
		return nil
	}
	return atomicfile.Cause(f.open.Close())
}
