package treecopy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// reader is a visitor that calls one function for every entry below the top.
type reader func(e *entry) error

func (r reader) visit(e *entry) error { return r(e) }
func (reader) leave(bool) error       { return nil }

func (r reader) enter(e *entry) (visitor, error) {
	if e.path == "." {
		return r, nil
	}
	return r, r(e)
}

// Measure counts what Copy's tally will have counted at its end.
func Measure(ctx context.Context, from Source) (*Tally, error) {
	total := new(Tally)
	return total, walk(ctx, from, 1, reader(func(e *entry) error {
		total.Entries.Add(1)
		total.Bytes.Add(e.dataSize())
		return nil
	}))
}

// Digest identifies a tree by its names, contents, owners, modes and
// attributes. Times and mounts are left out, since they differ between two
// containers of one image. Jails store the result, so the method is fixed.
func Digest(ctx context.Context, from Source) (string, error) {
	d := &digester{ctx: ctx}
	err := walk(ctx, from, localJobs(), reader(d.add))
	return fmt.Sprintf("%x", d.sum), err
}

type digester struct {
	ctx context.Context
	mu  sync.Mutex
	sum [sha256.Size]byte
}

func (d *digester) add(e *entry) error {
	if e.mounted {
		return nil
	}
	own := sha256.New()
	err := e.writeDigest(d.ctx, own)
	d.mu.Lock()
	defer d.mu.Unlock()
	subtle.XORBytes(d.sum[:], d.sum[:], own.Sum(nil)) // in any order, and no two entries are alike
	return err
}

func (e *entry) writeDigest(ctx context.Context, to io.Writer) error {
	attributes, err := e.attributes(-1)
	if err != nil {
		return err
	}
	fmt.Fprintf(to, "%s\x00%o %d %d %d %d %d\n", e.path, e.mode, e.uid, e.gid, e.special, e.dataSize(), len(attributes))
	for _, a := range attributes {
		fmt.Fprintf(to, "%s\x00%x\n", a.name, a.value)
	}
	switch e.kind() {
	case unix.S_IFLNK:
		target, err := e.linkTarget()
		fmt.Fprint(to, target)
		return err
	case unix.S_IFREG:
		return e.writeDataDigest(ctx, to)
	}
	return nil
}

// writeDataDigest leaves out each block of zeros, so that it does not matter which of them are holes.
func (e *entry) writeDataDigest(ctx context.Context, to io.Writer) error {
	fd, err := e.open()
	if err != nil {
		return err
	}
	defer closeFD(fd)
	block := buffers.Get().(*buffer)
	defer buffers.Put(block)
	const step = int64(len(block))
	for at := int64(0); at < e.size && ctx.Err() == nil; {
		if e.sparse && at%step == 0 {
			start, _ := nextData(fd, at, e.size)
			if start == e.size {
				break
			}
			at = start - start%step
		}
		part, err := e.readAt(fd, block, at, e.size)
		if err != nil {
			return err
		}
		if bytes.Count(part, []byte{0}) < len(part) {
			fmt.Fprintln(to, at)
			_, _ = to.Write(part) // a hash takes all
		}
		at += int64(len(part))
	}
	return nil
}
