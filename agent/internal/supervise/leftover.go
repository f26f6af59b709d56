package supervise

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// identity names a live process uniquely: ids are reused, but not with the
// same start time. It is "" for a process that has ended.
func identity(pid int) string {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	stat, err := p.Stat()
	// The first thread can be a zombie while the others still hold the process's sockets.
	if err != nil || (stat.State == "Z" && stat.NumThreads <= 1) {
		return ""
	}
	return fmt.Sprintf("%d %d\n", pid, stat.Starttime)
}

// record is best effort: a full /run must not keep a service from starting.
func record(pidFile string, pid int) {
	if pidFile != "" {
		_ = os.WriteFile(pidFile, []byte(identity(pid)), 0o600)
	}
}

// EndLeftover kills the service that a daemon, itself killed, left running
// and recorded in pidFile. It reports whether there was one.
func EndLeftover(pidFile string) bool {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return false
	}
	var pid int
	if _, err := fmt.Sscan(string(text), &pid); err != nil || pid <= 1 || identity(pid) != string(text) {
		return false
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	for deadline := time.Now().Add(killWait); identity(pid) == string(text) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	return true
}
