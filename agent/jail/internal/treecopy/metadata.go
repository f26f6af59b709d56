package treecopy

import (
	"slices"

	"golang.org/x/sys/unix"
)

// metadata is all of a file but its content.
type metadata struct {
	status
	attributes []attribute
}

func (h handle) metadata() (m metadata, err error) {
	if m.status, err = h.stat(); err == nil {
		m.attributes, err = h.attributes()
	}
	return m, err
}

// matches leaves out the time, which differs for every file of a rebuilt image.
func (m metadata) matches(want metadata) bool {
	lacking := func(a attribute) bool { return !slices.Contains(m.attributes, a) }
	return m.mode == want.mode && m.uid == want.uid && m.gid == want.gid &&
		!slices.ContainsFunc(want.attributes, lacking) && len(m.extraAttributes(want)) == 0
}

func (m metadata) extraAttributes(want metadata) (names []string) {
	for _, a := range m.attributes {
		if grantsRights(a.name) && !hasAttribute(want.attributes, a.name) {
			names = append(names, a.name)
		}
	}
	return names
}

// refused reports whether the volume will not store something, as opposed to being broken.
func refused(err error) bool {
	return isAny(err, unix.EPERM, unix.EACCES, unix.EINVAL, unix.ENOTSUP, unix.ENOSYS)
}

// setMetadata makes only the calls that take h from have to want. The owner comes
// first, since a new one costs a file its setuid bit and its capabilities.
func (c *copier) setMetadata(h handle, path string, have, want metadata) error {
	mode := want.permissions()
	if have.uid != want.uid || have.gid != want.gid {
		switch err := h.chown(want.uid, want.gid); {
		case refused(err):
			c.recorder.note(LostOwner, path)
			if want.kind() != unix.S_IFDIR {
				mode &^= unix.S_ISUID | unix.S_ISGID // it would run as the wrong user
			}
		case err != nil:
			return err
		case want.kind() != unix.S_IFDIR:
			have.mode &^= mode & (unix.S_ISUID | unix.S_ISGID)
			have.attributes = slices.DeleteFunc(have.attributes, func(a attribute) bool { return a.name == capability })
		}
	}
	mode, err := c.setAttributes(h, path, have, want, mode)
	if err != nil {
		return err
	}
	// An ACL brings a mode with it.
	if want.kind() != unix.S_IFLNK && (have.mode != want.kind()|mode || len(have.attributes)+len(want.attributes) > 0) {
		if err := h.chmod(mode); refused(err) {
			c.recorder.note(LostMode, path)
		} else if err != nil {
			return err
		}
	}
	if have.modified != want.modified {
		if err := h.setModified(want.modified); !refused(err) {
			return err
		}
	}
	return nil
}

// setAttributes returns the mode that is safe with those that could be stored.
func (c *copier) setAttributes(h handle, path string, have, want metadata, mode uint32) (uint32, error) {
	for _, name := range have.extraAttributes(want) {
		if err := h.removeAttribute(name); err != nil && !refused(err) && !isAny(err, unix.ENODATA) {
			return 0, err
		}
	}
	lost := false
	// Backwards, so that user.* comes before an ACL can take away the right to write.
	for _, a := range slices.Backward(want.attributes) {
		if slices.Contains(have.attributes, a) {
			continue
		}
		// ext4 answers ENOSPC to a value that does not fit in a block.
		if err := h.setAttribute(a); refused(err) || isAny(err, unix.E2BIG, unix.ERANGE, unix.ENOSPC) {
			if lost = true; a.name == accessACL {
				mode = withoutACL(mode, a.value)
			}
		} else if err != nil {
			return 0, err
		}
	}
	if lost {
		c.recorder.note(LostAttributes, path)
	}
	return mode, nil
}
