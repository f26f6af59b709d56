// Package dist fills dist/ with the archives and packages. It runs in the
// checkout's root. What it writes depends on the source, the commit's time and
// the compilers, and on nothing else.
package dist

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"sagent/internal/devtool"
	"sagent/internal/hint"
	"sagent/internal/version"
	"sagent/packaging/internal/binary"
	"sagent/packaging/internal/child"
)

const dir = "dist"

// fixedSettings replace those of the caller's that would change the binary.
var fixedSettings = []string{
	"GOFLAGS=-mod=readonly", "GOWORK=off", "GOEXPERIMENT=", "GOFIPS140=off", "GOAMD64=v1", "GOARM64=v8.0", "CGO_CPPFLAGS=",
}

// Binary is where Build leaves the bare binary, for the images.
func Binary(arch string) string { return binaryIn(dir, arch) }

func binaryIn(dir, arch string) string { return filepath.Join(dir, "linux-"+arch, "sagent") }

// Plan is a build for which nothing is lacking.
type Plan struct {
	// Date is the time of every file.
	Date    time.Time
	recipes []binary.Recipe
	nfpm    string
}

// Prepare finds the compilers and the tools.
func Prepare(ctx context.Context, arches []string) (p Plan, err error) {
	for _, arch := range arches {
		cc, err := binary.Compiler(ctx, arch, "")
		if err != nil {
			return p, fmt.Errorf("%w; or leave the architecture out of ARCHES", err)
		}
		p.recipes = append(p.recipes, binary.Recipe{Arch: arch, CC: cc, Env: fixedSettings})
	}
	if p.Date, err = sourceDate(ctx); err != nil {
		return p, err
	}
	p.nfpm, err = devtool.NFPM.Path(ctx)
	return p, err
}

func sourceDate(ctx context.Context) (date time.Time, err error) {
	text := strings.TrimSpace(os.Getenv("SOURCE_DATE_EPOCH"))
	if text == "" {
		text, err = child.Output(ctx, "git", "log", "-1", "--no-show-signature", "--format=%ct")
	}
	var seconds uint64
	if err == nil {
		seconds, err = strconv.ParseUint(text, 10, 32)
	}
	if err != nil {
		return date, hint.With(fmt.Errorf("cannot date the files: %w", err), "build in a git checkout, or set SOURCE_DATE_EPOCH to seconds since 1970")
	}
	return time.Unix(int64(seconds), 0).UTC(), nil
}

// Build replaces dist/, once all of the new one is there.
func (p Plan) Build(ctx context.Context) error {
	if err := os.MkdirAll("bin", 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp("bin", "dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work) //nolint:errcheck // git ignores what is left
	files, err := gather(p.Date, work)
	if err != nil {
		return err
	}
	out := filepath.Join(work, dir)
	for _, recipe := range p.recipes {
		if err := p.buildArch(ctx, recipe, files, work, out); err != nil {
			return err
		}
	}
	if err := writeChecksums(out); err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(out, dir)
}

func (p Plan) buildArch(ctx context.Context, recipe binary.Recipe, files contents, work, out string) error {
	arch, built := recipe.Arch, binaryIn(out, recipe.Arch)
	if err := recipe.Build(ctx, built); err != nil {
		return err
	}
	// An image takes the file's mode, whatever the umask was.
	if err := errors.Join(binary.Verify(built), os.Remove(binary.Probe(built)), os.Chmod(built, 0o755)); err != nil {
		return err
	}
	program, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	base := "sagent_" + version.Version + "_"
	rpm := "sagent-" + version.Version + "." + binary.GNUName(arch) + ".rpm"
	return errors.Join(
		writeArchive(filepath.Join(out, base+"linux_"+arch+".tar.gz"), files.archive(program), p.Date),
		p.writePackage(ctx, filepath.Join(out, base+arch+".deb"), arch, files.system(program, "vendor-completions"), work),
		p.writePackage(ctx, filepath.Join(out, rpm), arch, files.system(program, "site-functions"), work),
	)
}

// writeChecksums lists the files to publish, for `sha256sum -c`.
func writeChecksums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), entry.Name())
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
