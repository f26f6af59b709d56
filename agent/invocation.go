package agent

import (
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Invocation returns the arguments and the variables of the daemon that runs on
// this machine, as far as the caller may see them.
func Invocation() (args, env []string) {
	pid := daemonPID()
	if pid == 0 {
		return nil, nil
	}
	read := func(name string) []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // the status has the main settings too
		return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
	}
	return read("cmdline")[1:], read("environ")
}

// daemonPID is 0 if no daemon answers, or if it runs outside the caller's pid namespace.
func daemonPID() int {
	conn, err := net.DialTimeout("unix", statusSocket, time.Second)
	if err != nil {
		return 0
	}
	defer conn.Close()
	var peer *unix.Ucred
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	if peer == nil {
		return 0
	}
	return int(peer.Pid)
}
