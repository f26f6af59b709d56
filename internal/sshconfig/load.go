// Package sshconfig reads OpenSSH's config files as OpenSSH does. For a client's
// config it also says what it does not understand, so that nothing is ignored
// in silence. It only reads.
package sshconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sagent/internal/hint"
	"sagent/internal/textfile"
)

const (
	sizeLimit  = 64 << 20
	depthLimit = 16 // ssh's own
	filesLimit = 10000
)

// ErrBadOption is about a -o.
var ErrBadOption = errors.New("not an option for ssh")

// Local is the user who connects.
type Local struct {
	User, Home string
	UID        int
	// SystemDir is /etc/ssh.
	SystemDir string
	Env       []string
}

// Getenv returns "" for a variable that is not set.
func (l Local) Getenv(name string) string {
	for _, entry := range l.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// directive is one line. One without a keyword is a line that was not understood.
type directive struct {
	keyword  string
	values   []string
	place    string
	system   bool
	included []file
}

// Config is the parsed files, in the order in which they count.
type Config struct {
	Local
	files []file
	read  int
}

// Load reads what `ssh -F path -o option…` would. With no path, that is the
// user's config and the system's.
func Load(local Local, path string, options []string) (*Config, error) {
	c := &Config{Local: local}
	for _, option := range options {
		keyword, values := SplitLine(option)
		if len(values) == 0 || slices.Contains([]string{"host", "match", "include"}, keyword) {
			return nil, hint.With(fmt.Errorf("%q is %w", option, ErrBadOption), "write it as KEYWORD=VALUE")
		}
		c.files = append(c.files, newFile([]directive{{keyword: keyword, values: values, place: "-o"}}))
	}
	sources := []source{{path: local.Home + "/.ssh/config", private: true}, {path: local.SystemDir + "/ssh_config", system: true}}
	if strings.EqualFold(path, "none") {
		sources = nil
	} else if path != "" {
		sources = []source{{path: path, needed: true}}
	}
	for _, s := range sources {
		lines, err := c.parse(s)
		if err != nil {
			return nil, err
		}
		c.files = append(c.files, newFile(lines))
	}
	return c, nil
}

type source struct {
	path           string
	system, needed bool
	private        bool // others must not be able to change it
	depth          int
}

func (c *Config) parse(s source) (lines []directive, err error) {
	if c.read++; s.depth > depthLimit || c.read > filesLimit {
		return nil, hint.With(errors.New("the ssh config includes itself, at "+s.path), "remove that Include")
	}
	text, err := c.readFile(s)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		d := directive{place: fmt.Sprintf("%s:%d", s.path, number), system: s.system}
		if d.keyword, d.values = SplitLine(line); len(d.values) == 0 {
			d.keyword = ""
		}
		if d.keyword == "include" {
			if err := c.include(&d, s); err != nil {
				return nil, err
			}
		}
		lines = append(lines, d)
	}
	return lines, nil
}

func (c *Config) readFile(s source) (string, error) {
	info, err := os.Stat(s.path)
	if err == nil && s.private && info.Mode().IsRegular() {
		if owner, ok := info.Sys().(*syscall.Stat_t); info.Mode()&0o022 != 0 || (ok && owner.Uid != 0 && int(owner.Uid) != c.UID) {
			return "", hint.With(fmt.Errorf("others can change %s, so ssh refuses it too", s.path), "make it yours, with mode 600 or 644")
		}
	}
	text, err := ReadFile(s.path)
	// ssh passes over the usual files when it cannot open them, but not over an included one.
	if !s.needed && (errors.Is(err, fs.ErrNotExist) || (s.depth == 0 && errors.Is(err, fs.ErrPermission))) {
		return "", nil
	} else if err != nil {
		return "", hint.With(fmt.Errorf("cannot read the ssh config: %w", textfile.Plain(err)), "fix that, or do without any config with -F none")
	}
	return text, nil
}

// ReadFile returns one of ssh's text files, however it was saved. It may be /dev/null or a pipe.
func ReadFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := textfile.ReadAll(f, path, sizeLimit)
	return string(textfile.Normalize(text)), err
}

func (c *Config) include(d *directive, in source) error {
	for _, pattern := range d.values {
		switch {
		case strings.ContainsAny(pattern, "%$"), pattern == "", pattern[0] == '~' && (in.system || !strings.HasPrefix(pattern, "~/")):
			d.keyword = "" // it depends on the host, or on another user's home
			return nil
		case pattern[0] == '~':
			pattern = c.Home + pattern[1:]
		case filepath.IsAbs(pattern):
		case in.system:
			pattern = c.SystemDir + "/" + pattern
		default:
			pattern = c.Home + "/.ssh/" + pattern
		}
		paths, _ := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // a bad pattern matches nothing
		for _, path := range paths {
			if info, err := os.Stat(path); err != nil || info.IsDir() || (filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.') {
				continue
			}
			lines, err := c.parse(source{path: path, system: in.system, private: true, depth: in.depth + 1})
			if err != nil {
				return err
			}
			d.included = append(d.included, newFile(lines))
		}
	}
	return nil
}
