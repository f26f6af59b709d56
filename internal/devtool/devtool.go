// Package devtool finds the programs that the tests and the release run but the
// product does not link. One that is not on the PATH is built, at a pinned
// version, into the user's cache.
package devtool

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

// Tool is a Go program.
type Tool struct {
	Package, Version string
	// Exact passes over the PATH, since another version would give other bytes.
	Exact bool
}

// Helm renders, installs and packs the chart.
var Helm = Tool{Package: "helm.sh/helm/v4/cmd/helm", Version: "v4.3.2"}

// NFPM makes the .deb and the .rpm.
var NFPM = Tool{Package: "github.com/goreleaser/nfpm/v2/cmd/nfpm", Version: "v2.48.0", Exact: true}

// Actionlint checks the GitHub workflow.
var Actionlint = Tool{Package: "github.com/rhysd/actionlint/cmd/actionlint", Version: "v1.7.12"}

// Path returns where the program is, and builds it first if need be.
func (t Tool) Path(ctx context.Context) (string, error) {
	name := path.Base(t.Package)
	if found, err := exec.LookPath(name); err == nil && !t.Exact {
		return found, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("cannot keep %s: %w", name, err)
	}
	dir := filepath.Join(cache, "sagent-tools", name+"-"+t.Version)
	if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
		return found, nil
	}
	fmt.Fprintf(os.Stderr, "Building %s %s into %s. This takes a few minutes, once.\n", name, t.Version, dir)
	install := exec.CommandContext(ctx, "go", "install", t.Package+"@"+t.Version)
	install.Env = append(os.Environ(), "GOBIN="+dir, "CGO_ENABLED=0", "GOOS=", "GOARCH=", "GOFLAGS=")
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build %s: %w\n%s", name, err, out)
	}
	return filepath.Join(dir, name), nil
}
