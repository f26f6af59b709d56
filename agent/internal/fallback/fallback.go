// Package fallback keeps the last good copy of a file, for a start at which the file itself is bad.
package fallback

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
)

// Keep saves a fallback. If it cannot, it removes the older one, which
// could let in somebody who has been shut out since.
func Keep(path string, data []byte) error {
	// A full volume must not cost the copy that is there already.
	if old, err := Read(path, int64(len(data))); err == nil && bytes.Equal(old, data) {
		return nil
	}
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = atomicfile.Write(path, data, atomicfile.Options{Mode: 0o600})
	}
	if err != nil {
		_ = os.Remove(path)
	}
	return err
}

// Read refuses what another user could have put there, since a fallback can let people in.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(f.Fd()), &stat); err != nil {
		return nil, err
	}
	if stat.Mode != syscall.S_IFREG|0o600 || int(stat.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s is not a plain file of root's with mode 0600", path)
	}
	return textfile.ReadAll(f, path, limit)
}
