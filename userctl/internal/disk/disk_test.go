package disk

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func linkedRoot(t *testing.T) *Dir {
	t.Helper()
	top := t.TempDir()
	err := os.MkdirAll(top+"/root/jail/home", 0o755)
	for name, target := range map[string]string{"home": "/jail/home", "up": "../..", "out": top, "loop": "loop", "jail/back": "../home/"} {
		err = errors.Join(err, os.Symlink(target, filepath.Join(top, "root", name)))
	}
	root, openErr := Open(top+"/root", nil)
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(root.Close)
	return root
}

func TestResolve(t *testing.T) {
	root := linkedRoot(t)
	for name, want := range map[string]Location{
		"/home/a/b":       {parts: []string{"jail", "home", "a", "b"}, Missing: 2},
		"up/jail/back":    {parts: []string{"jail", "home"}},
		"/home/../x/../.": {parts: []string{"jail"}},
		"/../..":          {},
	} {
		if got, err := root.Resolve(name); err != nil || got.String() != want.String() || got.Missing != want.Missing {
			t.Errorf("%s: got %s with %d missing, %v", name, got, got.Missing, err)
		}
	}
	if _, err := root.Resolve("/loop"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("got %v", err)
	}
}

func TestNoPathLeavesTheRoot(t *testing.T) {
	root := linkedRoot(t)
	proptest.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{"..", ".", "home", "up", "out", "jail", "back", "new"})).Draw(t, "parts")
		at, err := root.Resolve(strings.Join(parts, "/"))
		if err != nil {
			t.Fatal(err)
		}
		dir, err := at.Make()
		if err != nil {
			t.Fatal(err)
		}
		dir.Close()
		if beside, _ := os.ReadDir(root.Path("..")); len(beside) != 1 {
			t.Fatalf("%v made %v", parts, beside)
		}
	})
}
