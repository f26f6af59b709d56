package binary

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"

	"sagent/internal/hint"
)

// newestGlibc is the minor version that a released probe may need: that of RHEL 9, and one below Ubuntu 22.04's.
const newestGlibc = 34

// Verify checks that the binary at out holds a probe that will run where the binary does.
func Verify(out string) error {
	program, err := os.ReadFile(out)
	if err != nil {
		return err
	}
	probe, err := os.ReadFile(Probe(out))
	if err != nil {
		return err
	}
	if !bytes.Contains(program, probe) {
		return errors.New(out + " lacks the NVML probe")
	}
	file, err := elf.NewFile(bytes.NewReader(probe))
	if err != nil {
		return fmt.Errorf("cannot read the NVML probe: %w", err)
	}
	symbols, err := file.ImportedSymbols()
	if err != nil {
		return fmt.Errorf("the NVML probe is not a dynamic program: %w", err)
	}
	return checkGlibc(symbols)
}

func checkGlibc(symbols []elf.ImportedSymbol) error {
	for _, s := range symbols {
		var minor int
		if _, err := fmt.Sscanf(s.Version, "GLIBC_2.%d", &minor); err == nil && minor > newestGlibc {
			return hint.With(fmt.Errorf("the NVML probe needs %s for %s, and would not run on glibc 2.%d", s.Version, s.Name, newestGlibc),
				"build the release on an older system, such as Debian 12")
		}
	}
	return nil
}
