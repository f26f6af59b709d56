package dist

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"
)

func gathered(t *testing.T) contents {
	t.Helper()
	t.Chdir("../../..")
	c, err := gather(time.Time{}, t.TempDir())
	if err != nil || len(c.installed) < 9 {
		t.Fatalf("got %d files: %v", len(c.installed), err)
	}
	return c
}

func TestEachReplacedScriptIsKept(t *testing.T) {
	c := gathered(t)
	preinstall, err := os.ReadFile("packaging/scripts/preinstall.sh")
	if err != nil {
		t.Fatal(err)
	}
	kept := strings.Fields(strings.NewReplacer("$dir", programDir, ";", " ").Replace(string(preinstall)))
	for _, f := range c.installed {
		if path.Base(f.path) != "sagent" && !slices.Contains(kept, f.path) {
			t.Errorf("preinstall.sh would not keep a script at %s", f.path)
		}
	}
}

func TestNoFileHasPostgresName(t *testing.T) {
	c := gathered(t)
	for _, f := range append(c.system(nil, "site-functions"), c.archive(nil)...) {
		if strings.HasPrefix(strings.TrimPrefix(path.Base(f.path), "_"), "createuser") {
			t.Error(f.path)
		}
	}
}
