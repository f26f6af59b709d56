package dist

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sagent/internal/cli"
	"sagent/internal/install"
)

func packaged(t *testing.T) []file {
	t.Helper()
	t.Chdir("../../..")
	shared, err := sharedFiles(time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return packageFiles([]byte("program"), shared, "site-functions")
}

func TestAPackageHasWhatInstallWrites(t *testing.T) {
	files, root := packaged(t), t.TempDir()
	var names []string
	for _, cmd := range cli.Commands()[1:] {
		names = append(names, cmd.Name())
	}
	changes, err := install.Install(root, []byte("program"), names)
	if err != nil {
		t.Fatal(err)
	}
	preinstall, err := os.ReadFile("packaging/scripts/preinstall.sh")
	if err != nil {
		t.Fatal(err)
	}
	kept := strings.Fields(strings.NewReplacer("$dir", install.Dir, ";", " ").Replace(string(preinstall)))
	for _, c := range changes {
		if path.Base(c.Path) == install.SharedName {
			continue
		}
		at := slices.IndexFunc(files, func(f file) bool { return f.path == c.Path })
		if at < 0 {
			t.Fatalf("the package lacks %s", c.Path)
		}
		target, _ := os.Readlink(filepath.Join(root, c.Path))
		info, err := os.Lstat(filepath.Join(root, c.Path))
		if err != nil || target != files[at].target || (info.Mode().Type() != fs.ModeSymlink && info.Mode() != files[at].mode) {
			t.Errorf("%s differs", c.Path)
		}
		if path.Base(c.Path) != "sagent" && !slices.Contains(kept, c.Path) {
			t.Errorf("preinstall.sh would not keep a script at %s", c.Path)
		}
	}
}

func TestNoFileHasPostgresName(t *testing.T) {
	for _, f := range packaged(t) {
		if strings.HasPrefix(strings.TrimPrefix(path.Base(f.path), "_"), install.SharedName) {
			t.Error(f.path)
		}
	}
}
