// Package textfile reads small files with a size limit, and undoes what
// editors and Windows do to text. It only reads.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ErrNotRegular marks a directory, pipe or device where a file was expected.
var ErrNotRegular = errors.New("is not a regular file")

// ReadFile returns the bytes of a regular file. It never blocks on a pipe.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, Plain(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, Plain(err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s %w", path, ErrNotRegular)
	}
	return ReadSized(f, path, info.Size(), limit)
}

// ReadAll reads r to its end, or fails as soon as it passes limit.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	return ReadSized(r, name, 0, limit)
}

// ReadSized is ReadAll for a reader whose size is about known.
func ReadSized(r io.Reader, name string, expected, limit int64) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, min(expected, limit)+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(r, limit+1)); err != nil {
		return nil, Plain(err)
	}
	if int64(data.Len()) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", name, limit>>10)
	}
	return data.Bytes(), nil
}

// Plain drops the system call's name from a file error.
func Plain(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", e.Path, e.Err)
	}
	return err
}
