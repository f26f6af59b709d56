package dist

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sagent/internal/cli"
	"sagent/internal/install"
	"sagent/internal/version"
	"sagent/packaging/internal/manual"
)

// file is a file of an archive or a package. It is a link if it has a target.
type file struct {
	path, target string
	content      []byte
	mode         fs.FileMode
}

func plain(path string, content []byte) file { return file{path: path, content: content, mode: 0o644} }

// commands leaves out createuser: that link, man page and completion may be
// PostgreSQL's. `sagent install` makes the links where the name is free.
func commands() (all []*cobra.Command) {
	for _, cmd := range cli.Commands() {
		if cmd.Name() != install.SharedName {
			all = append(all, cmd)
		}
	}
	return all
}

// sharedFiles are the same for each architecture. Their paths are below a prefix such as /usr.
func sharedFiles(date time.Time) ([]file, error) {
	unit, unitErr := os.ReadFile("packaging/systemd/sagent.service")
	snippet, snippetErr := os.ReadFile("packaging/slurm/slurm.conf")
	err := errors.Join(unitErr, snippetErr)
	files := []file{plain("lib/systemd/system/sagent.service", unit), plain("share/sagent/slurm.conf", snippet)}
	for _, cmd := range commands() {
		for _, page := range manual.Pages(cmd, version.Version, date) {
			files = append(files, plain("share/man/man1/"+page.Name+".1.gz", compress([]byte(page.Roff))))
		}
		if strings.HasSuffix(cmd.Name(), ".sh") { // for scripts to call, not for people to type
			continue
		}
		var bash, zsh, fish bytes.Buffer
		err = errors.Join(err, cmd.GenBashCompletionV2(&bash, true), cmd.GenZshCompletion(&zsh), cmd.GenFishCompletion(&fish, true))
		files = append(files,
			plain("share/bash-completion/completions/"+cmd.Name(), bash.Bytes()),
			plain("share/zsh/site-functions/_"+cmd.Name(), zsh.Bytes()),
			plain("share/fish/vendor_completions.d/"+cmd.Name()+".fish", fish.Bytes()))
	}
	return files, err
}

// programFiles are the binary in dir, and its other names beside it.
func programFiles(dir string, program []byte) []file {
	files := []file{{path: path.Join(dir, "sagent"), content: program, mode: 0o755}}
	for _, cmd := range commands()[1:] {
		files = append(files, file{path: path.Join(dir, cmd.Name()), target: "sagent"})
	}
	return files
}

func archiveFiles(program []byte, shared []file) []file {
	return append(programFiles("", program), shared...)
}

// packageFiles are what `sagent install` writes, and the shared files under
// /usr. Debian's zsh looks in another directory than Red Hat's.
func packageFiles(program []byte, shared []file, zshDir string) []file {
	files := append(programFiles(install.Dir, program), plain(install.Profile, []byte(install.ProfileText)))
	for _, link := range install.SudoLinks {
		files = append(files, file{path: link, target: install.Binary})
	}
	for _, f := range shared {
		f.path = "/usr/" + strings.Replace(f.path, "zsh/site-functions", "zsh/"+zshDir, 1)
		files = append(files, f)
	}
	return files
}

// compress writes no name and no time. A buffer cannot fail.
func compress(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
}
