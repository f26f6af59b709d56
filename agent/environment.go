package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/shellwords"
)

// environment is a list of NAME=value entries.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range e {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// words splits a variable at spaces and honours quotes. Nothing is expanded or run.
func (e environment) words(name string) ([]string, error) {
	words, err := shellwords.Split(e.get(name))
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot split %s into words: %w", name, err),
			"close the quote, or put a backslash before it")
	}
	return words, nil
}

// forChildren leaves out what systemd meant for the daemon alone.
func (e environment) forChildren() []string {
	return e.without("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
}

func (e environment) without(names ...string) environment {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// find returns the absolute path of a program, or "". It also looks where
// daemons live, since a notebook image's PATH often lacks those directories.
func (e environment) find(program string) string {
	usual := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	for _, dir := range append(filepath.SplitList(e.get("PATH")), usual...) {
		if path := filepath.Join(dir, program); filepath.IsAbs(dir) && isExecutable(path) {
			return path
		}
	}
	return ""
}

// command returns the path of a program as a shell would find it, or "".
func (e environment) command(name string) string {
	if !strings.Contains(name, "/") {
		return e.find(name)
	}
	if isExecutable(name) {
		return name
	}
	return ""
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (e environment) inContainer() bool {
	return os.Getpid() == 1 || e.get("KUBERNETES_SERVICE_HOST") != "" || exists("/run/.containerenv") || exists("/.dockerenv")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
