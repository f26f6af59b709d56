package paths

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// SquashesRoot reports whether dir is on an NFS export that takes root for another user.
// Only a new file shows that for certain, so it makes one and removes it.
func SquashesRoot(dir string) bool {
	var volume unix.Statfs_t
	if os.Geteuid() != 0 || unix.Statfs(dir, &volume) != nil || volume.Type != unix.NFS_SUPER_MAGIC {
		return false
	}
	f, err := os.CreateTemp(dir, ".sagent-probe-")
	if err != nil {
		return errors.Is(err, fs.ErrPermission)
	}
	defer os.Remove(f.Name())
	defer f.Close()
	var stat syscall.Stat_t
	return syscall.Fstat(int(f.Fd()), &stat) == nil && stat.Uid != 0
}
