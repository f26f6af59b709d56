// Package environ reads a process's variables, and finds programs as a shell would.
package environ

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/paths"
	"sagent/internal/shellwords"
)

// List is a list of NAME=value entries.
type List []string

// Get returns "" for a variable that is not set.
func (e List) Get(name string) string {
	for _, entry := range e {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Words splits a variable at spaces and honours quotes. Nothing is expanded or run.
func (e List) Words(name string) ([]string, error) {
	words, err := shellwords.Split(e.Get(name))
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot split %s into words: %w", name, err),
			"close the quote, or put a backslash before it")
	}
	return words, nil
}

// ForChildren leaves out what systemd meant for the daemon alone.
func (e List) ForChildren() []string {
	return e.Without("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
}

// Without returns a copy that lacks these variables.
func (e List) Without(names ...string) List {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// Find returns the absolute path of a program, or "". It also looks where
// daemons live, since a notebook image's PATH often lacks those directories.
func (e List) Find(program string) string {
	usual := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	for _, dir := range append(filepath.SplitList(e.Get("PATH")), usual...) {
		if path := filepath.Join(dir, program); filepath.IsAbs(dir) && IsExecutable(path) {
			return path
		}
	}
	return ""
}

// Command returns the path of a program as a shell would find it, or "".
func (e List) Command(name string) string {
	if !strings.Contains(name, "/") {
		return e.Find(name)
	}
	if IsExecutable(name) {
		return name
	}
	return ""
}

// IsExecutable reports whether path leads to a program.
func IsExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// InContainer is false on a plain host.
func (e List) InContainer() bool {
	return os.Getpid() == 1 || e.Get("KUBERNETES_SERVICE_HOST") != "" || paths.Exists("/run/.containerenv") || paths.Exists("/.dockerenv")
}

// NotFound is the error for a command that Command has not found.
func NotFound(what, name string) error {
	return hint.With(fmt.Errorf("%s %q is not found or not executable", what, name),
		"give the program and each argument as a word of its own; no shell reads them")
}
