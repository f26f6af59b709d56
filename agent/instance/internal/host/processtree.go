package host

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// processTree is a program and all that it has started.
type processTree struct {
	proc    string // the /proc in which members' ids count
	members func() []int
	signal  func(syscall.Signal)
}

// grace is the time from SIGTERM to SIGKILL.
const grace = 5 * time.Second

func (t processTree) stop() {
	// These end a command, an interactive shell, and either when it is suspended.
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT} {
		t.signal(sig)
	}
	for end := time.Now().Add(grace); len(t.members()) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.signal(syscall.SIGKILL)
			return
		}
	}
}

// awaitOutput waits for what a command has left in the background with its
// output open. sshd waits for that too, so it must still be possible to stop it.
func (t processTree) awaitOutput(ctx context.Context, p program) error {
	var pipes []os.FileInfo
	for _, stream := range p.stdio[1:] {
		if info, err := stream.Stat(); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
			pipes = append(pipes, info)
		}
	}
	holdsOne := func(pid int) bool {
		open, _ := filepath.Glob(filepath.Join(t.proc, strconv.Itoa(pid), "fd", "*"))
		return slices.ContainsFunc(open, func(path string) bool {
			// Only the link is read at first, since a file can be on a mount that hangs.
			if target, err := os.Readlink(path); err != nil || filepath.IsAbs(target) {
				return false
			}
			info, err := os.Stat(path)
			return err == nil && slices.ContainsFunc(pipes, func(pipe os.FileInfo) bool { return os.SameFile(pipe, info) })
		})
	}
	for pause := 10 * time.Millisecond; !p.shell && len(pipes) > 0 && slices.ContainsFunc(t.members(), holdsOne); pause = min(2*pause, time.Second/2) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}
