package jailfs

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

const (
	// Marker is the last file that a fill writes. Soperator's operator waits for it too.
	Marker = "etc/soperator-jail-populated"
	// OldMarker is where older releases of Soperator put it.
	OldMarker = ".populated"
)

// Filled reports whether the jail at dir has its marker. A jail that is absent,
// empty or still being copied has none.
func Filled(dir string) (bool, error) {
	for _, name := range []string{Marker, OldMarker} {
		if found, err := Has(dir, name); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// Has reports whether name exists in the jail at dir.
func Has(dir, name string) (bool, error) {
	path, err := securejoin.SecureJoin(dir, name)
	if err == nil {
		_, err = os.Lstat(path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	return err == nil, err
}
