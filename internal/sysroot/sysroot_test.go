package sysroot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadRisky(t *testing.T) {
	dir := t.TempDir()
	check(t, errors.Join(os.WriteFile(dir+"/a", []byte("one\n"), 0o644), os.WriteFile(dir+"/b", []byte("two"), 0o644)))
	got, err := Open("/").ReadInChild(t.Context(), []string{dir + "/a", dir + "/none", dir, dir + "/b"})
	if want := []string{"one\n", "", "", "two"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

// A read that is stuck in a driver must be in a process that nobody has to wait for.
func TestAStuckReadHoldsNothingOfOurs(t *testing.T) {
	stuck := filepath.Join(t.TempDir(), "stuck")
	check(t, syscall.Mkfifo(stuck, 0o600))
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	ended := make(chan error, 1)
	go func() {
		_, err := Open("/").ReadInChild(ctx, []string{stuck})
		ended <- err
	}()
	writer, err := os.OpenFile(stuck, os.O_WRONLY, 0)
	check(t, err)
	defer writer.Close()
	var held []string
	for !slices.Contains(held, stuck) && len(ended) == 0 {
		held = nil
		for _, pid := range Open("/").Numbered("proc", "") {
			if dir := "proc/" + strconv.Itoa(pid); Field(Open("/").Read(dir+"/status"), "PPid") == strconv.Itoa(os.Getpid()) {
				for _, fd := range Open("/").List(dir + "/fd") {
					target, _ := os.Readlink("/" + dir + "/fd/" + fd)
					held = append(held, target)
				}
			}
		}
	}
	if others := slices.DeleteFunc(held, func(name string) bool { return name == stuck }); len(others) != 1 || !strings.HasPrefix(others[0], "pipe:") {
		t.Errorf("beside the file the reader holds %q, want only its pipe", others)
	}
	giveUp()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSaveIsWholeOrNothing(t *testing.T) {
	dir := t.TempDir()
	tree := Open("/")
	tree.Record()
	tree.Keep("proc/a", "x")
	tree.Keep("proc/a/b", "cannot be both")
	check(t, os.Mkdir(dir+"/empty", 0o755))
	for _, name := range []string{"/new", "/empty", ""} {
		if err := tree.Save(dir + name); err == nil {
			t.Errorf("saving to %q worked", name)
		}
	}
	if left := append(tree.List(dir), tree.List(dir+"/empty")...); !slices.Equal(left, []string{"empty"}) {
		t.Errorf("%q was left", left)
	}
}

func TestSaveClearsAwayWhatAKilledOneLeft(t *testing.T) {
	dir, tree := t.TempDir(), Open("/")
	tree.Record()
	tree.Keep("proc/a", "x")
	own := fmt.Sprintf(".capture-%.4x-1", sha256.Sum256([]byte("new")))
	for _, name := range []string{own, ".capture-2", ".capture-3", ".capture-notes", "there/.capture-4"} {
		check(t, os.MkdirAll(dir+"/"+name+"/proc", 0o755))
		if name != own && name != ".capture-3" { // that may be another task's, which still runs
			check(t, os.Chtimes(dir+"/"+name, time.Time{}, time.Now().Add(-time.Hour)))
		}
	}
	check(t, errors.Join(tree.Save(dir+"/new"), tree.Save(dir+"/there")))
	if got := fmt.Sprint(tree.List(dir), tree.List(dir+"/there")); got != "[.capture-3 .capture-notes new there] [proc]" {
		t.Errorf("got %s", got)
	}
}
