package host

import (
	"slices"
	"strings"
	"testing"
)

func TestInherited(t *testing.T) {
	got := inherited([]string{"TERM=xterm", "LC_ALL=C", "LD_PRELOAD=x", "LANG=a\x1b", "LC_x y=1", "SUDO_USER=alice", "PATH=/tmp"})
	if want := []string{"TERM=xterm", "LC_ALL=C"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzInterpreter(f *testing.F) {
	f.Add(" \t", "/bin/sh\r", "\necho")
	f.Fuzz(func(t *testing.T, before, path, after string) {
		start := "#!" + before + path + " " + after
		got, isScript := interpreterOf(start)
		whole := strings.Trim(before, " \t") == "" && path != "" && !strings.ContainsAny(path, " \t\n\x00")
		if !isScript || (whole && got != path) {
			t.Errorf("%q needs %q", start, got)
		}
	})
}
