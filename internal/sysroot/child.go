package sysroot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readInChild reads files in a child process, which it abandons when ctx ends.
// A thread would not do: while one is stuck in a driver, its process cannot
// exit. The child is a bare fork, since starting a program would double the
// cost of a task prolog. A file that cannot be read gives "".
func readInChild(ctx context.Context, paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	names := make([]*byte, len(paths))
	for i, path := range paths {
		var err error
		if names[i], err = unix.BytePtrFromString(path); err != nil {
			return nil, err
		}
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(pipe[0]) }()
	pid, err := startReader(names, pipe[1])
	_ = unix.Close(pipe[1])
	if err != nil {
		return nil, fmt.Errorf("cannot start a process: %w", err)
	}
	output, err := readParts(ctx, pipe[0], len(paths))
	reap := func() { _, _ = unix.Wait4(pid, nil, 0, nil) }
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		go reap()
		return nil, err
	}
	reap()
	return strings.Split(string(output), "\x00")[:len(paths)], nil
}

func startReader(names []*byte, out int) (int, error) {
	// The child has no runtime, so none of Go's signal handlers may run in it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	pid, errno := forkReader(names, new([4096]byte), uintptr(out))
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) // the same call just worked
	if errno != 0 {
		return 0, errno
	}
	return int(pid), nil
}

// forkReader's child copies each file to out with a NUL after it. It may make
// raw system calls and nothing else: no allocation, no lock, no stack growth.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkReader(names []*byte, buffer *[4096]byte, out uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	// Whoever reads the parent's streams must not have to wait for the child.
	for fd := range out {
		_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, fd, 0, 0, 0, 0, 0)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, out+1, 1<<31, 0, 0, 0, 0)
	for _, name := range names {
		fd, _, errno := syscall.RawSyscall6(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(name)), unix.O_RDONLY, 0, 0, 0)
		var n uintptr
		if errno == 0 {
			if n, _, errno = syscall.RawSyscall6(unix.SYS_READ, fd, uintptr(unsafe.Pointer(buffer)), uintptr(len(buffer)-1), 0, 0, 0); errno != 0 {
				n = 0
			}
			_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, fd, 0, 0, 0, 0, 0)
		}
		buffer[n%uintptr(len(buffer))] = 0
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, out, uintptr(unsafe.Pointer(buffer)), n+1, 0, 0, 0)
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}

// readParts reads until it has count NULs.
func readParts(ctx context.Context, fd, count int) (output []byte, err error) {
	buffer := make([]byte, 4096)
	for count > 0 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		const patience = 20 * time.Millisecond
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(patience.Milliseconds())); ready <= 0 {
			continue
		}
		n, err := unix.Read(fd, buffer)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, err
		case n == 0:
			return nil, io.ErrUnexpectedEOF
		default:
			output, count = append(output, buffer[:n]...), count-bytes.Count(buffer[:n], []byte{0})
		}
	}
	return output, nil
}
