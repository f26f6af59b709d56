package disk

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// credentials are the calling thread's.
func credentials(t *testing.T) (text string) {
	status, err := os.ReadFile("/proc/thread-self/status")
	if err != nil {
		t.Error(err)
	}
	for line := range strings.Lines(string(status)) {
		if name, _, _ := strings.Cut(line, ":"); slices.Contains([]string{"Uid", "Gid", "Groups", "CapEff"}, name) {
			text += strings.Join(strings.Fields(line), " ") + "; "
		}
	}
	return text
}

func TestAsChangesOneThreadAndPutsAllBack(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	root, before := linkedRoot(t).WithGroups(func(int) []int { return []int{7, 8} }), credentials(t)
	var inside, beside string
	err := root.As(os.Geteuid()+4321, -1, func() error {
		other := make(chan string)
		go func() { other <- credentials(t) }()
		inside, beside = credentials(t), <-other
		return nil
	})
	const want = "Uid: 0 4321 0 4321; Gid: 0 7 0 7; Groups: 7 8; CapEff: 0000000000000000; "
	if os.Geteuid() != 0 {
		if !errors.Is(err, ErrCannotActAs) || inside != "" {
			t.Errorf("got %v", err)
		}
	} else if err != nil || inside != want || beside != before {
		t.Errorf("got %v, with %q inside and %q beside", err, inside, beside)
	}
	if flag, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); credentials(t) != before || flag != 1 {
		t.Errorf("it left %q, and dumpable %d", credentials(t), flag)
	}
}
