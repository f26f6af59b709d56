package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sagent/internal/hint"
)

// searchPath has the places of Flatcar and NixOS too.
const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin:/run/current-system/sw/bin"

// program is what is started on the host.
type program struct {
	path, dir string
	argv, env []string
	stdio     [3]*os.File
	terminal  bool // stdio is a terminal of its own
	// shell is true when nothing that it starts should outlive it.
	shell bool
}

// NotRun is a program that the host lacks or cannot run, with a shell's status for that.
type NotRun struct {
	error
	Status int
}

func (e NotRun) Unwrap() error { return e.error }

// resolve runs on the host's thread.
func resolve(e Entry) (p program, err error) {
	p = program{dir: "/", argv: e.Argv, stdio: e.Stdio}
	p.env = append([]string{"PATH=" + searchPath, "HOME=/root", "USER=root", "LOGNAME=root"}, inherited(e.Env)...)
	if len(e.Argv) > 0 {
		if p.path, err = lookPath(e.Argv[0]); err == nil {
			err = checkFormat(p.path)
		}
		return p, err
	}
	if p.path, err = lookPath("bash"); err != nil {
		if p.path, err = lookPath("sh"); err != nil {
			return p, NotRun{errors.New("the host has neither bash nor sh"), 127}
		}
	}
	p.env = append(p.env, "SHELL="+p.path)
	if p.argv = []string{filepath.Base(p.path), "-c", "--", e.Command}; e.Command == "" {
		p.argv, p.shell = []string{"-" + filepath.Base(p.path)}, true // the dash makes it a login shell
		if info, err := os.Stat("/root"); err == nil && info.IsDir() {
			p.dir = "/root"
		}
	}
	return p, nil
}

// inherited keeps what describes the user's terminal and language.
func inherited(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		wanted := name == "TERM" || name == "COLORTERM" || name == "LANG" || strings.HasPrefix(name, "LC_")
		// systemd refuses the whole unit for one odd variable.
		return !wanted || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != "" ||
			strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
	})
}

func lookPath(name string) (string, error) {
	places := []string{filepath.Join("/", name)}
	if !strings.Contains(name, "/") {
		places = nil
		for dir := range strings.SplitSeq(searchPath, ":") {
			places = append(places, dir+"/"+name)
		}
	}
	failure := NotRun{hint.With(fmt.Errorf("the host has no program %q", name), "what follows -- is a program and its arguments; give a line for the shell to -c"), 127}
	for _, place := range places {
		info, err := os.Stat(place)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return place, nil
		} else if name != "" && !errors.Is(err, fs.ErrNotExist) {
			failure = NotRun{fmt.Errorf("%q on the host is not a program that can be run", place), 126}
		}
	}
	return "", failure
}

// checkFormat finds what would fail in exec, for which systemd has only a status of 203.
func checkFormat(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start := make([]byte, 256) // as much as the kernel looks at
	n, _ := file.Read(start)
	if interpreter, isScript := interpreterOf(string(start[:n])); isScript {
		if _, err := os.Stat(interpreter); err != nil {
			return NotRun{fmt.Errorf("%q on the host needs %q, which is not there", path, interpreter), 126}
		}
	} else if !strings.HasPrefix(string(start), "\x7fELF") {
		return NotRun{fmt.Errorf("%q on the host has no #! line; run it with -c", path), 126}
	}
	return nil
}

// interpreterOf reads a #! line as the kernel does, to which a carriage return is part of the name.
func interpreterOf(start string) (path string, isScript bool) {
	rest, isScript := strings.CutPrefix(start, "#!")
	rest = strings.TrimLeft(rest, " \t")
	return rest[:strings.IndexAny(rest+"\n", " \t\n\x00")], isScript
}
