package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"sagent/internal/hint"
)

const capabilityAdvice = "make the worker container privileged, or give it SYS_ADMIN, SYS_CHROOT and SYS_PTRACE and no AppArmor profile"

// Host is a thread in the host's namespaces. The rest of the process stays in the pod.
type Host struct {
	// Proc is where the pod sees the host's processes.
	Proc string
	work chan func()
}

// Enter finds the host and enters it. proc is the host's /proc, or "" for the usual places.
func Enter(proc string) (*Host, error) {
	proc, err := find(proc)
	if err != nil {
		return nil, err
	}
	h, entered := &Host{Proc: proc, work: make(chan func())}, make(chan error)
	go onSpareThread(func() {
		err := join(proc + "/1")
		if entered <- err; err != nil {
			return
		}
		for f := range h.work {
			f()
		}
	})
	if err := <-entered; err != nil {
		return nil, hint.With(err, capabilityAdvice)
	}
	return h, nil
}

// Close ends the thread.
func (h *Host) Close() { close(h.work) }

// onHost runs f on the thread, so that the paths that it opens are the host's,
// and so are the namespaces of the children that it starts.
func onHost[T any](h *Host, f func() (T, error)) (value T, err error) {
	done := make(chan struct{})
	h.work <- func() {
		defer close(done)
		value, err = f()
	}
	<-done
	return value, err
}

// onSpareThread runs f on a thread that ends with it. That must not be the
// main thread, for which /proc/self stands, and which cannot end.
func onSpareThread(f func()) {
	runtime.LockOSThread()
	if unix.Gettid() != os.Getpid() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	locked := make(chan struct{})
	go onSpareThread(func() { close(locked); f() })
	<-locked
}

// join moves the calling thread. The user, time and PID namespaces cannot
// follow: the first two never for one thread, and the last never upwards.
func join(process string) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("the pod may not change namespaces: %w", err)
	}
	// The mount namespace is last, since it takes the others' files out of sight.
	for _, name := range []string{"cgroup", "ipc", "uts", "net", "mnt"} {
		fd, err := unix.Open(process+"/ns/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = errors.Join(unix.Setns(fd, 0), unix.Close(fd))
		}
		if err != nil && name != "cgroup" {
			return fmt.Errorf("the pod may not enter the host's %s namespace: %w", name, err)
		}
	}
	return nil
}
