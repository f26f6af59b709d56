package slurmauth

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/hint"
	"sagent/internal/slurm"
	"sagent/internal/textfile"
)

// Conf is a slurm.conf and the files that go with it.
type Conf []slurmrpc.File

// ReadConf reads a slurm.conf and what it includes. It returns nil if it cannot.
func ReadConf(path string) (c Conf) {
	const maxFiles, maxSize = 64, 64 << 20
	for paths := []string{path}; len(paths) > 0 && len(c) < maxFiles; paths = paths[1:] {
		content, err := textfile.ReadFile(paths[0], maxSize)
		if err != nil {
			continue
		}
		c = append(c, slurmrpc.File{Name: filepath.Base(paths[0]), Exists: true, Content: content})
		for _, name := range includes(string(content)) {
			paths = append(paths, c.includedPath(name, filepath.Dir(path)))
		}
	}
	return c
}

func (c Conf) includedPath(name, dir string) string {
	if strings.Contains(name, "%c") {
		name = strings.ReplaceAll(name, "%c", strings.ToLower(c.Value("ClusterName")))
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// CheckIncludes names a file that c includes, and that is neither part of it nor on this node. dir has the slurm.conf.
func (c Conf) CheckIncludes(dir string) error {
	for _, f := range c {
		for _, name := range includes(string(f.Content)) {
			path := c.includedPath(name, dir)
			served := slices.ContainsFunc(c, func(other slurmrpc.File) bool { return other.Exists && filepath.Join(dir, other.Name) == path })
			// plugstack.conf includes patterns, which need not match.
			if _, err := os.Stat(path); !served && !f.Executable && !strings.ContainsAny(name, "*?[") && f.Name != "plugstack.conf" && errors.Is(err, fs.ErrNotExist) {
				return hint.With(fmt.Errorf("%s has `Include %s`, and this node lacks that file, so Slurm's commands cannot start", f.Name, name),
					"on the controller, put the file beside slurm.conf and include it by its name alone, so that it is served; or mount it here")
			}
		}
	}
	return nil
}

func includes(text string) (names []string) {
	for line := range slurm.ConfLines(text) {
		if name := line.Include(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// values returns every value of a setting, in order.
func (c Conf) values(setting string) (all []string) {
	for _, f := range c {
		if f.Executable { // a prolog or an epilog
			continue
		}
		for line := range slurm.ConfLines(string(f.Content)) {
			all = append(all, line.Values(setting)...)
		}
	}
	return all
}

// Value returns the last value of a setting, or "".
func (c Conf) Value(name string) string {
	if all := c.values(name); len(all) > 0 {
		return all[len(all)-1]
	}
	return ""
}

// Lifetime is how long a credential lasts, and so the clock skew that the cluster tolerates.
func (c Conf) Lifetime() time.Duration {
	// As Slurm does, take the digits that follow, whatever comes next.
	_, text, _ := strings.Cut(c.Value("AuthInfo"), "ttl=")
	digits := strings.TrimSuffix(text, strings.TrimLeft(text, "0123456789"))
	if seconds, err := strconv.ParseUint(digits, 10, 31); err == nil && seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return slurmrpc.DefaultLifetime
}

// Controllers returns where Slurm's commands look for the controller, whatever sackd was told.
func (c Conf) Controllers() (all []Address) {
	first, _, _ := strings.Cut(c.Value("SlurmctldPort"), "-")
	port, err := strconv.ParseUint(first, 10, 16)
	if err != nil || port == 0 {
		port = defaultPort
	}
	entries := c.values("SlurmctldHost")
	if entries == nil { // the settings that it replaced still work
		entries = []string{cmp.Or(c.Value("ControlAddr"), c.Value("ControlMachine")), cmp.Or(c.Value("BackupAddr"), c.Value("BackupController"))}
	}
	for entry := range strings.SplitSeq(strings.Join(entries, ","), ",") {
		name, address, _ := strings.Cut(strings.TrimSuffix(entry, ")"), "(")
		if host := cmp.Or(address, name); host != "" && len(all) < maxControllers {
			all = append(all, Address{host, uint16(port)})
		}
	}
	return all
}
