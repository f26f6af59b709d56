// Package rundir is the daemon's directory in /run, and the names in it that several packages use.
package rundir

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"sagent/internal/hint"
)

const (
	// Dir is root's alone, and a jail does not show it.
	Dir = "/run/sagent"
	// JailRoot leads root to the running daemon's jail, with all its mounts.
	JailRoot = Dir + "/jail"
	// JailHostKeys leads to the jail's /etc/ssh.
	JailHostKeys = Dir + "/jail-ssh"
	// PodFile tells the commands on accounts what the daemon's settings are. A jail shows it too.
	PodFile = "/run/sagent-accounts.json"
	// PrivsepDir is where sshd confines the process of each new connection.
	PrivsepDir = "/run/sshd"
)

// Claim makes sure that dir exists and that only root can change it. An
// emptyDir arrives writable by all, and a user could then swap the files that
// root reads from it, such as sshd's config.
func Claim(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var stat syscall.Stat_t
	switch err := syscall.Stat(dir, &stat); {
	case err != nil:
		return fmt.Errorf("%s: %w", dir, err)
	case stat.Uid != 0:
		return fmt.Errorf("%s belongs to uid %d, not to root", dir, stat.Uid)
	case stat.Mode&0o022 != 0:
		return os.Chmod(dir, 0o755)
	}
	return nil
}

// Lock holds the directory until the file is closed.
func Lock() (lock *os.File, err error) {
	if err = errors.Join(Claim("/run"), Claim(Dir)); err == nil {
		lock, err = os.OpenFile(Dir+"/lock", os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot create the daemon's state: %w", err),
			"/run must be root's and writable: with a read-only root file system, mount an emptyDir there")
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		return nil, hint.With(errors.New("another sagent daemon is running here"), "see `sagent status`")
	}
	_ = os.Remove(JailRoot) // a dead daemon's
	return lock, nil
}
