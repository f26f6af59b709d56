package jailfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sagent/internal/hint"
)

// These functions move the calling thread for good. It must be locked, and should go on to exec.

// Join moves into the Namespace of the process with this directory in /proc.
func Join(proc string) error {
	ns, err := os.Open(proc + "/ns/mnt")
	if err == nil {
		defer ns.Close()
		if err = unix.Unshare(unix.CLONE_FS); err == nil {
			err = unix.Setns(int(ns.Fd()), unix.CLONE_NEWNS)
		}
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot join the daemon's jail: %w", err), "run as root with the capabilities SYS_ADMIN and SYS_CHROOT")
	}
	return nil
}

// Enter goes from a Namespace into its jail, and leaves the container's files behind.
func Enter(dir string) error {
	if err := Unshare(); err != nil {
		return err
	}
	// The caller may be in another pid namespace than the daemon that mounted the jail.
	if err := ensureOwnProc(dir); err != nil {
		return err
	}
	return pivot(dir)
}

// EnterView goes from a Namespace into the View at viewDir, and mounts the jail on top.
//
// The kernel refuses a user namespace to a process whose root is not the
// topmost mount on its namespace's root, which is why chroot forbids one. Here
// the jail is that mount. The caller's root stays the view beneath it, and
// "/.." leads up onto the jail, so a chroot to that path is no chroot to the kernel.
func EnterView(dir, viewDir string) error {
	if err := Unshare(); err != nil {
		return err
	}
	binds := [][2]string{{viewDir, ""}, {"/", podName}, {dir, jailName}}
	for _, name := range mountedNames() {
		binds = append(binds, [2]string{"/" + name, name})
	}
	for _, b := range binds {
		if err := unix.Mount(b[0], filepath.Join(viewDir, b[1]), "", rbind, ""); err != nil {
			return denied(fmt.Errorf("cannot mount %s for sshd: %w", b[0], err))
		}
	}
	// A program that renamed a file over one of the links would cut sshd off from the jail's.
	if err := makeReadOnly(filepath.Dir(viewDir), filepath.Base(viewDir), true, 0); err != nil {
		return denied(fmt.Errorf("cannot protect %s: %w", viewDir, err))
	}
	if err := pivot(viewDir); err != nil {
		return err
	}
	if err := unix.Mount("/"+jailName, "/", "", rbind, ""); err != nil {
		return denied(fmt.Errorf("cannot mount the jail for sshd: %w", err))
	}
	return nil
}

func pivot(dir string) error {
	err := unix.Chdir(dir)
	if err == nil {
		// The old root lands on top of the new one, so it needs no directory in the shared jail.
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot make %s the root: %w", dir, err), "the container's seccomp and AppArmor profiles must allow pivot_root")
	}
	return nil
}
