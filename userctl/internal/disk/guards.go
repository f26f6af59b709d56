package disk

import "golang.org/x/sys/unix"

// Guards are a file's SELinux label and ACL. A new file gets its directory's,
// which for shadow would be those of all of /etc.
type Guards struct{ byName map[string][]byte }

// Guards returns those of a file, as far as they can be read.
func (d *Dir) Guards(name string) *Guards {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	g := &Guards{map[string][]byte{}}
	for _, attribute := range []string{"security.selinux", "system.posix_acl_access"} {
		value := make([]byte, 4096)
		if n, err := unix.Fgetxattr(fd, attribute, value); err == nil {
			g.byName[attribute] = value[:n]
		}
	}
	return g
}

// apply is best effort, since a volume that has one label for all its files takes no other.
func (g *Guards) apply(fd int) {
	if g == nil {
		return
	}
	for attribute, value := range g.byName {
		_ = unix.Fsetxattr(fd, attribute, value, 0)
	}
}
