// Package jail fills a jail, mounts what it needs, and enters it. A jail is
// one root file system on a volume that all of a cluster's pods share. Its
// symlinks are resolved as they would be inside it, so none leads a write out.
package jail

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

const (
	// marker is the last file that a fill writes. Soperator's operator waits for it too.
	marker = "etc/soperator-jail-populated"
	// oldMarker is where older releases of Soperator put it.
	oldMarker = ".populated"
)

// Filled reports whether the jail at dir has its marker. A jail that is absent,
// empty or still being copied has none.
func Filled(dir string) (bool, error) {
	for _, name := range []string{marker, oldMarker} {
		if found, err := has(dir, name); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// has reports whether name exists in the jail at dir.
func has(dir, name string) (bool, error) {
	path, err := securejoin.SecureJoin(dir, name)
	if err == nil {
		_, err = os.Lstat(path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	return err == nil, err
}
