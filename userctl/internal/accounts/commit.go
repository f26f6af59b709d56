package accounts

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"sagent/userctl/internal/disk"
)

func backup(name string) string { return name + "-" }

// Stage writes each changed table beside its file, and the backup that
// shadow's tools keep. No account changes yet.
func (f *Files) Stage() error {
	// The flushes overlap, so that they cost one wait for the disk.
	var writers sync.WaitGroup
	errs := make([]error, 2*len(f.stored))
	for i, s := range f.stored {
		if len(s.table.changedNames()) == 0 {
			continue
		}
		s.next, s.attr.Xattrs = []byte(s.table.String()), s.dir.Xattrs(s.name)
		writers.Go(func() { errs[2*i] = s.dir.Create(disk.Staged(s.name), s.next, s.attr, disk.Flushed) })
		if s.original != nil {
			writers.Go(func() { errs[2*i+1] = s.dir.Replace(backup(s.name), s.original, s.attr) })
		}
	}
	writers.Wait()
	return cmp.Or(errs...)
}

// Discard removes what Stage left, in this run or a killed one.
func (f *Files) Discard() (err error) {
	for _, s := range f.stored {
		for _, name := range []string{disk.Staged(s.name), disk.Staged(backup(s.name))} {
			if s.dir.Has(name) {
				err = cmp.Or(err, s.dir.Remove(name))
			}
		}
	}
	return err
}

// AreCurrent reports whether nobody has changed the files since they were read.
func (f *Files) AreCurrent() (bool, error) {
	for _, s := range f.stored {
		content, _, err := s.dir.Read(s.name, maxFileSize)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		} else if !bytes.Equal(content, s.original) {
			return false, nil
		}
	}
	return true, nil
}

// writeOrder makes an account exist only while all else about it does: passwd
// is the last to gain a user, and the first to lose one.
func (f *Files) writeOrder() []*storedFile {
	order := slices.DeleteFunc(slices.Clone(f.stored), func(s *storedFile) bool { return s.next == nil })
	if !slices.ContainsFunc(f.Passwd.changedNames(), func(name string) bool { return f.Passwd.Find(name) == nil }) {
		slices.Reverse(order)
	}
	return order
}

// Replace puts the staged files in place.
func (f *Files) Replace() error {
	for _, s := range f.writeOrder() {
		err := s.dir.Rename(disk.Staged(s.name), s.name)
		if s.touched = err == nil || isMount(err); isMount(err) {
			err = s.overwrite(s.next)
		}
		if err != nil {
			return err
		}
	}
	for _, s := range slices.CompactFunc(f.writeOrder(), func(a, b *storedFile) bool { return a.dir.Path("") == b.dir.Path("") }) {
		s.dir.Sync()
	}
	return nil
}

func isMount(err error) bool { return errors.Is(err, syscall.EBUSY) }

// Restore takes back as much as Replace has done.
func (f *Files) Restore() error {
	for _, s := range slices.Backward(f.writeOrder()) {
		var err error
		switch {
		case !s.touched:
		case s.original == nil:
			err = s.dir.Remove(s.name)
		case s.dir.Has(disk.Staged(s.name)): // it was not renamed, so this is a mount
			err = s.overwrite(s.original)
		default:
			err = s.dir.Replace(s.name, s.original, s.attr)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// overwrite touches only the bytes from the first difference on. Blank lines
// cover the rest of a longer file, so that it is valid before it is cut too.
func (s *storedFile) overwrite(content []byte) error {
	now, _, err := s.dir.Read(s.name, maxFileSize)
	if err != nil || bytes.Equal(now, content) {
		return err
	}
	return s.dir.Overwrite(s.name, padded(content, len(now)), commonPrefix(now, content), len(content))
}

func padded(content []byte, size int) []byte {
	return slices.Concat(content, bytes.Repeat([]byte{'\n'}, max(size-len(content), 0)))
}

func commonPrefix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// RepairTorn puts the old content back into each mounted file whose overwriting was
// cut off. Replay alone would keep the garbled line, which may be any other
// account's. The files must be read again afterwards.
func (f *Files) RepairTorn() error {
	for _, s := range f.stored {
		next, _, nextErr := s.dir.Read(disk.Staged(s.name), maxFileSize)
		old, _, oldErr := s.dir.Read(backup(s.name), maxFileSize)
		if nextErr == nil && oldErr == nil && isTorn(s.original, old, next) {
			if err := s.overwrite(old); err != nil {
				return err
			}
		}
	}
	return nil
}

// isTorn reports whether now starts as next and ends as old, and is not simply next.
func isTorn(now, old, next []byte) bool {
	written := commonPrefix(now, padded(next, len(old)))
	return !bytes.Equal(now, next) && len(now) >= len(old) && bytes.Equal(now[written:], old[min(written, len(old)):])
}

// RestoreMissing puts back, from the backups that Stage made, each edited file that is gone.
// That happens on NFS when another process has it open, and the client dies halfway through the rename.
func RestoreMissing(root *disk.Dir, edits []Edit) error {
	for _, e := range slices.CompactFunc(slices.Clone(edits), func(a, b Edit) bool { return a.File == b.File }) {
		if err := restoreMissing(root, e.File); err != nil {
			return err
		}
	}
	return nil
}

func restoreMissing(root *disk.Dir, kind string) error {
	s, err := locate(root, kind)
	if err != nil {
		return nil //nolint:nilerr // reading the files reports it
	}
	defer s.dir.Close()
	if s.dir.Has(s.name) || !s.dir.Has(backup(s.name)) {
		return nil
	}
	old, info, err := s.dir.Read(backup(s.name), maxFileSize)
	if err != nil {
		return err
	}
	info.Xattrs = s.dir.Xattrs(backup(s.name))
	return s.dir.Replace(s.name, old, info.Attr)
}
