package jailfs

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFilled(t *testing.T) {
	for name, want := range map[string]bool{Marker: true, OldMarker: true, "etc": false, "usr/bin/sh": false} {
		dir := t.TempDir()
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		if got, err := Filled(dir); got != want || err != nil {
			t.Errorf("with %s: got %t, %v; want %t", name, got, err, want)
		}
	}
}
