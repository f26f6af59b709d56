package treecopy

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
	capability = "security.capability"
)

// attribute is an extended attribute.
type attribute struct{ name, value string }

// isVolumeSpecific reports whether an attribute describes where a file lies, and so must not travel with it.
func isVolumeSpecific(name string) bool {
	return name == "security.selinux" || name == "system.nfs4_acl" || strings.HasPrefix(name, "trusted.overlay.")
}

// grantsRights reports whether a copy must not have an attribute that its source lacks.
func grantsRights(name string) bool {
	return name == accessACL || name == defaultACL || name == capability
}

func hasAttribute(all []attribute, name string) bool {
	return slices.ContainsFunc(all, func(a attribute) bool { return a.name == name })
}

// attributes returns them sorted by name, and none where the file system has no such thing.
func (h handle) attributes() (found []attribute, err error) {
	names, err := readSized(func(to []byte) (int, error) {
		if h.fd >= 0 {
			return unix.Flistxattr(h.fd, to)
		}
		return unix.Llistxattr(h.procPath(), to)
	})
	if names == "" {
		if isAny(err, unix.ENOTSUP, unix.ENOSYS, unix.ENOENT) { // the last is a chroot without /proc
			return nil, nil
		}
		return nil, err
	}
	for _, name := range slices.Sorted(strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00")) {
		if isVolumeSpecific(name) {
			continue
		}
		value, err := readSized(func(to []byte) (int, error) {
			if h.fd >= 0 {
				return unix.Fgetxattr(h.fd, name, to)
			}
			return unix.Lgetxattr(h.procPath(), name, to)
		})
		if err == nil {
			found = append(found, attribute{name, value})
		} else if !isAny(err, unix.ENODATA, unix.ENOTSUP) {
			return nil, err
		}
	}
	return found, nil
}

// readSized asks for the size first, which for most files is the only call.
func readSized(get func(to []byte) (int, error)) (string, error) {
	n, err := retryValue(func() (int, error) { return get(nil) })
	if n <= 0 {
		return "", err
	}
	text := make([]byte, n)
	n, err = retryValue(func() (int, error) { return get(text) })
	return string(text[:max(n, 0)]), err
}

func (h handle) setAttribute(a attribute) error {
	return retry(func() error {
		if h.fd >= 0 {
			return unix.Fsetxattr(h.fd, a.name, []byte(a.value), 0)
		}
		return unix.Lsetxattr(h.procPath(), a.name, []byte(a.value), 0)
	})
}

func (h handle) removeAttribute(name string) error {
	return retry(func() error {
		if h.fd >= 0 {
			return unix.Fremovexattr(h.fd, name)
		}
		return unix.Lremovexattr(h.procPath(), name)
	})
}

// withoutACL returns the mode for a file whose ACL was refused. A mode shows
// the ACL's mask as the group's bits, which may be more than the group had.
func withoutACL(mode uint32, acl string) uint32 {
	const header, record, owningGroup = 4, 8, 0x04
	for at := header; at+record <= len(acl); at += record {
		if acl[at] == owningGroup {
			return mode &^ (uint32(^acl[at+2]&7) << 3)
		}
	}
	return mode
}
