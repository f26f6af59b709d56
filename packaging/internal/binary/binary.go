// Package binary is the one recipe for sagent: static, with its own entry
// point, and with the NVML probe of its architecture inside. It runs in the
// checkout's root, and writes only beside its output.
package binary

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"sagent/internal/hint"
	"sagent/packaging/internal/child"
)

// Arches are the architectures that are released. cmd/sagent has an entry point for each.
var Arches = []string{"amd64", "arm64"}

// gnuNames are the architectures as GCC and RPM spell them.
var gnuNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// GNUName spells one of Arches as GCC and RPM do.
func GNUName(arch string) string { return gnuNames[arch] }

// crossPackages are Debian's packages for compiling the probe for another architecture.
func crossPackages(arch string) []string {
	return []string{"gcc-" + strings.ReplaceAll(gnuNames[arch], "_", "-") + "-linux-gnu", "libc6-dev-" + arch + "-cross"}
}

// Recipe says how to build for one architecture.
type Recipe struct {
	Arch string
	// CC compiles the probe. Without it there is none.
	CC string
	// Env is added to the environment of `go build`.
	Env []string
}

// Compiler returns a C compiler that works for Linux on arch: chosen, or else the usual one.
func Compiler(ctx context.Context, arch, chosen string) (string, error) {
	usual, packages := "cc", []string{"gcc", "libc6-dev"}
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		usual, packages = cmp.Or(gnuNames[arch], arch)+"-linux-gnu-gcc", crossPackages(arch)
	}
	cc := cmp.Or(strings.TrimSpace(chosen), usual)
	if _, err := child.Output(ctx, append(strings.Fields(cc), "-E", "-include", "dlfcn.h", "-")...); err != nil {
		return "", hint.With(fmt.Errorf("cannot compile the NVML probe for %s: %w", arch, err),
			"on Debian or Ubuntu: apt-get install "+strings.Join(packages, " "))
	}
	return cc, nil
}

// Probe is where Build leaves the probe of the binary at out.
func Probe(out string) string { return filepath.Join(filepath.Dir(out), "nvml-probe") }

// Build writes the binary to out.
func (r Recipe) Build(ctx context.Context, out string) error {
	args := []string{"-ldflags=-s -w"}
	if gnuNames[r.Arch] != "" {
		args[0] += " -E main.entry" // see cmd/sagent/entry.go
	}
	if r.CC != "" {
		// The library's header is full of deprecations. Its symbols must be bound lazily, since old drivers lack some.
		env := []string{"CGO_ENABLED=1", "CC=" + r.CC, "CGO_CFLAGS=-O2 -w", "CGO_LDFLAGS=-Wl,-z,lazy"}
		if err := r.goBuild(ctx, env, Probe(out), "./cmd/nvml-probe", "-ldflags=-s -w"); err != nil {
			return err
		}
		overlay, err := writeOverlay(Probe(out))
		if err != nil {
			return err
		}
		defer os.Remove(overlay)
		args = append(args, "-tags=nvml", "-overlay="+overlay)
	}
	return r.goBuild(ctx, []string{"CGO_ENABLED=0"}, out, "./cmd/sagent", args...)
}

func (r Recipe) goBuild(ctx context.Context, env []string, out, pkg string, flags ...string) error {
	argv := append([]string{"go", "build", "-trimpath", "-buildvcs=false", "-o", out}, flags...)
	env = append(append(env, "GOOS=linux", "GOARCH="+r.Arch), r.Env...)
	if err := child.Command(ctx, env, append(argv, pkg)...).Run(); err != nil {
		return fmt.Errorf("cannot build %s for %s: %w", pkg, r.Arch, err)
	}
	return nil
}

// writeOverlay shows the probe to Go where internal/gpu embeds it. With a real
// file there, two builds at once could swap their architectures.
func writeOverlay(probe string) (string, error) {
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{"internal/gpu/nvml-probe": probe}})
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s.%d.json", probe, os.Getpid())
	return name, os.WriteFile(name, text, 0o600)
}
