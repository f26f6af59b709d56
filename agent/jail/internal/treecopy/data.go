package treecopy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// chunkSize bounds one call, so that progress shows and an interrupt is noticed.
const chunkSize = 8 << 20

type buffer [128 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// The ways to move data, best first.
const (
	// byRange can share blocks, or leave the work to a server, but only within one file system.
	byRange = iota
	bySplice
	byBuffer
)

var errShrank = errors.New("it changed while it was read")

func (f *file) copyData(to int) error {
	if !f.sparse || f.size == 0 {
		return f.copyRange(to, 0, f.size)
	}
	for at := int64(0); at < f.size; {
		start, end := nextData(f.source, at, f.size)
		if _, err := unix.Seek(to, start, io.SeekStart); err != nil {
			return err
		}
		if err := f.copyRange(to, start, end); err != nil {
			return err
		}
		at = end
	}
	return retry(func() error { return unix.Ftruncate(to, f.size) })
}

// nextData returns the first range from at that is no hole. It is empty if there is none.
func nextData(fd int, at, size int64) (start, end int64) {
	start, err := unix.Seek(fd, at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err == nil {
		end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
	}
	if err != nil || end <= at {
		return at, size // this file system does not tell
	}
	return min(start, size), min(end, size)
}

// copyRange writes at the target's own position.
func (f *file) copyRange(to int, at, end int64) error {
	for at < end {
		method := f.method.Load()
		n, err := retryValue(func() (int, error) { return move(method, f.source, to, at, int(min(end-at, chunkSize))) })
		switch {
		case method != byBuffer && (n == 0 || refused(err) || isAny(err, unix.EXDEV)):
			f.method.CompareAndSwap(method, method+1)
			continue
		case err != nil:
			return err
		case n == 0:
			return f.unreadable(errShrank)
		}
		at += int64(n)
		if err := f.advance(n); err != nil {
			return err
		}
	}
	return nil
}

func move(method int32, from, to int, at int64, length int) (int, error) {
	switch method {
	case byRange:
		return unix.CopyFileRange(from, &at, to, nil, length, 0)
	case bySplice:
		return unix.Sendfile(to, from, &at, length)
	}
	buffer := buffers.Get().(*buffer)
	defer buffers.Put(buffer)
	n, err := unix.Pread(from, buffer[:min(length, len(buffer))], at)
	if n <= 0 {
		return n, err
	}
	return unix.Write(to, buffer[:n])
}

func (f *file) advance(n int) error {
	step := min(int64(n), f.uncounted)
	f.uncounted -= step
	f.Done.Bytes.Add(step)
	return context.Cause(f.ctx)
}

// sameData compares the source with other, which has its size. It reads no hole that both have.
func (f *file) sameData(other int) (bool, error) {
	if other < 0 {
		return false, nil
	}
	ours, theirs := buffers.Get().(*buffer), buffers.Get().(*buffer)
	defer buffers.Put(ours)
	defer buffers.Put(theirs)
	for at := int64(0); at < f.size; {
		if f.sparse {
			a, _ := nextData(f.source, at, f.size)
			b, _ := nextData(other, at, f.size)
			if at = min(a, b); at == f.size {
				break
			}
		}
		part, err := f.readAt(f.source, ours, at, f.size)
		if err != nil {
			return false, err
		}
		n, err := retryValue(func() (int, error) { return unix.Pread(other, theirs[:len(part)], at) })
		if n <= 0 || !bytes.Equal(part[:n], theirs[:n]) {
			return false, err
		}
		at += int64(n)
		if err := f.advance(n); err != nil {
			return false, err
		}
	}
	return true, nil
}

// readAt returns at least one of the bytes from at to end.
func (e *entry) readAt(fd int, to *buffer, at, end int64) ([]byte, error) {
	n, err := retryValue(func() (int, error) { return unix.Pread(fd, to[:min(end-at, int64(len(to)))], at) })
	if n == 0 {
		err = errShrank
	}
	return to[:max(n, 0)], e.unreadable(err)
}
