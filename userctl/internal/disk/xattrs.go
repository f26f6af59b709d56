package disk

import "golang.org/x/sys/unix"

// Xattrs are a file's SELinux label and ACL, by the attribute's name. A new
// file gets its directory's, which for shadow would be those of all of /etc.
type Xattrs map[string][]byte

// Xattrs returns those of a file, as far as they can be read.
func (d *Dir) Xattrs(name string) Xattrs {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	all := Xattrs{}
	for _, attribute := range []string{"security.selinux", "system.posix_acl_access"} {
		value := make([]byte, 4096)
		if n, err := unix.Fgetxattr(fd, attribute, value); err == nil {
			all[attribute] = value[:n]
		}
	}
	return all
}
