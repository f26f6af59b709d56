package disk

import "golang.org/x/sys/unix"

// WriteInPlace replaces bytes inside a file and flushes them. It works on a full
// volume, unless the file system copies on write.
func (d *Dir) WriteInPlace(name string, content []byte, offset int) error {
	fd, err := d.open(name, unix.O_WRONLY)
	if err != nil {
		return d.withPath(name, err)
	}
	defer unix.Close(fd) //nolint:errcheck // the flush has reported what it could
	if err := d.writeAt(name, fd, content, offset); err != nil {
		return err
	}
	return d.flush(name, fd)
}
