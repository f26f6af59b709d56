package treecopy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// file is the copying of one entry that is not a directory.
type file struct {
	*targetDir
	*entry
	source int    // open for a regular file, or negative
	target string // of a symlink
	want   metadata
	old    status
	exists bool
	// uncounted is how many of its bytes the tally still lacks.
	uncounted int64
}

func (d *targetDir) visit(e *entry) error {
	if !d.Live || e.kind() != unix.S_IFLNK {
		return d.copyEntry(e)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.symlinks = append(d.symlinks, e)
	return nil
}

func (d *targetDir) copyEntry(e *entry) (err error) {
	d.count(e)
	job := file{targetDir: d, entry: e, source: -1, uncounted: e.dataSize()}
	defer func() { d.Done.Bytes.Add(job.uncounted) }()
	job.old, job.exists, err = d.lookUp(e)
	switch {
	case err != nil:
	case job.exists && e.mounted:
	case job.exists && (job.old.kind() == unix.S_IFDIR || job.old.mounted):
		d.recorder.note(InTheWay, e.path)
	case e.links > 1:
		err = job.joinGroup()
	default:
		_, err = job.copy()
	}
	return d.withPath(e.path, err)
}

func (e *entry) dataSize() int64 {
	if e.kind() != unix.S_IFREG {
		return 0
	}
	return e.size
}

// copy reports whether the file that was there has stayed.
func (f *file) copy() (stayed bool, err error) {
	if f.kind() == unix.S_IFREG && !f.mounted {
		f.source, err = f.entry.open()
		defer closeFD(f.source)
	} else if f.kind() == unix.S_IFLNK {
		f.target, err = f.linkTarget()
	}
	if err != nil {
		return false, err
	}
	f.want.status = f.status
	if f.want.attributes, err = f.attributes(f.source); err != nil {
		return false, err
	}
	if f.exists {
		if stayed, err = f.reuse(); stayed || err != nil {
			return stayed, err
		}
	}
	if err = f.place(f.create); errors.Is(err, errNoDevices) {
		f.recorder.note(LostDevice, f.entry.path)
		return false, nil
	}
	return false, err
}

// reuse keeps a file whose content is right. On NFS, replacing it would end
// the programs that have it open on other nodes. The bytes are compared: a
// size and a time prove nothing after a power cut, or in a reproducible image.
func (f *file) reuse() (bool, error) {
	h := handle{fd: -1, dir: f.fd, name: f.name}
	same := f.old.kind() == f.kind() && f.old.special == f.special
	var err error
	switch {
	case same && f.kind() == unix.S_IFLNK:
		target, _ := readlinkAt(f.fd, f.name) // what cannot be read is replaced
		same = target == f.target
	case same && f.kind() == unix.S_IFREG:
		if same = f.old.size == f.size; same {
			h.fd, _ = openAt(f.fd, f.name, unix.O_RDONLY, 0) // here too
			defer closeFD(h.fd)
			same, err = f.sameData(h.fd)
		}
	}
	if !same || err != nil {
		return false, err
	}
	have, err := h.metadata()
	if err != nil {
		return false, err
	}
	// A change in place would reach its other names, which may be outside the target.
	if have.links > f.links {
		return have.matches(f.want), nil
	}
	if !have.matches(f.want) {
		f.recorder.note(Adjusted, f.entry.path)
	}
	if f.DryRun {
		return true, nil
	}
	return true, f.setMetadata(h, f.entry.path, have, f.want)
}

// place has create make the file, under its own name or one that is then renamed.
func (f *file) place(create func(name string) error) (err error) {
	switch {
	case f.DryRun:
	case !f.Live:
		// Nobody uses the old file, and the volume may have no room for both.
		if f.exists {
			err = retry(func() error { return unix.Unlinkat(f.fd, f.name, 0) })
		}
		if err == nil || errors.Is(err, unix.ENOENT) { // a hard link that was refused has removed it
			err = create(f.name)
		}
	default:
		// The name is always the same, so that the next run finds what a killed one left.
		temp := fmt.Sprintf("%s%.8x", tempPrefix, sha256.Sum256([]byte(f.name)))
		remove := func() { _ = retry(func() error { return unix.Unlinkat(f.fd, temp, 0) }) }
		if err = create(temp); errors.Is(err, unix.EEXIST) {
			remove()
			err = create(temp)
		}
		if err == nil {
			err = retry(func() error { return unix.Renameat(f.fd, temp, f.fd, f.name) })
		}
		if err != nil {
			remove()
		}
	}
	if err == nil && f.exists {
		f.recorder.note(Replaced, f.entry.path)
	} else if err == nil {
		f.recorder.note(Added, f.entry.path)
	}
	return err
}

const tempPrefix = ".sagent-new-"

// isTempName is false for the files that `sagent user` stages under the same prefix.
func isTempName(name string) bool {
	digits, ok := strings.CutPrefix(name, tempPrefix)
	return ok && len(digits) == 16 && strings.Trim(digits, "0123456789abcdef") == ""
}

var errNoDevices = errors.New("special files are refused")

func (f *file) create(name string) (err error) {
	switch f.kind() {
	case unix.S_IFREG:
		return f.createRegular(name)
	case unix.S_IFLNK:
		err = retry(func() error { return unix.Symlinkat(f.target, f.fd, name) })
	default:
		err = retry(func() error { return unix.Mknodat(f.fd, name, f.mode, int(f.special)) })
		if isAny(err, unix.EPERM, unix.ENOTSUP, unix.ENOSYS) {
			return errNoDevices
		}
	}
	if err != nil {
		return err
	}
	return f.setNewMetadata(handle{fd: -1, dir: f.fd, name: name})
}

func (f *file) createRegular(name string) error {
	// Most files are created with their final mode, which saves a call.
	mode := f.mode & 0o777
	if len(f.want.attributes) > 0 {
		mode = 0o600
	}
	fd, err := openAt(f.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = f.copyData(fd); err == nil {
		err = f.setNewMetadata(handle{fd: fd})
	}
	if err == nil && f.Live {
		err = retry(func() error { return unix.Fsync(fd) })
	}
	// NFS may report a full disk only now.
	if closeErr := unix.Close(fd); err == nil {
		err = closeErr
	}
	return err
}

func (f *file) setNewMetadata(h handle) (err error) {
	var have metadata
	if f.inherits {
		have, err = h.metadata()
	} else {
		have.status, err = h.stat()
	}
	if err != nil {
		return err
	}
	return f.setMetadata(h, f.entry.path, have, f.want)
}
