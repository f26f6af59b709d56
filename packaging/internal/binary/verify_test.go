package binary

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sagent/internal/hint"
)

func TestABinaryWithoutItsProbeIsRefused(t *testing.T) {
	out := filepath.Join(t.TempDir(), "sagent")
	for name, content := range map[string]string{out: "a program with another probe", Probe(out): "the probe"} {
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := Verify(out); err == nil || !strings.Contains(err.Error(), "lacks the NVML probe") {
		t.Errorf("got %v", err)
	}
}

func TestAProbeMustRunOnAnOldGlibc(t *testing.T) {
	for version, runs := range map[string]bool{"": true, "GLIBC_2.2.5": true, "GLIBC_2.4": true, "GLIBC_2.34": true, "GLIBC_2.38": false} {
		if err := checkGlibc([]elf.ImportedSymbol{{Name: "strtol", Version: version}}); (err == nil) != runs {
			t.Errorf("%q: got %v", version, err)
		}
	}
}

func TestAMissingCompilerNamesItsPackage(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, arch := range Arches {
		if _, err := Compiler(t.Context(), arch, ""); err == nil || !strings.Contains(hint.Of(err), "apt-get install gcc") {
			t.Errorf("%s: got %v", arch, err)
		}
	}
}
