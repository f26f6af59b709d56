// Command ship is what the Makefile's dist, release and version targets run. Its
// settings are variables, which make passes on without a shell reading them.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"sagent/internal/hint"
	"sagent/internal/version"
	"sagent/packaging/internal/binary"
	"sagent/packaging/internal/dist"
	"sagent/packaging/internal/registry"
	"sagent/packaging/internal/release"
	"sagent/packaging/internal/versions"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, strings.Join(os.Args[1:], " "))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ship:", hint.Text(err))
		os.Exit(1)
	}
}

func run(ctx context.Context, command string) error {
	switch command {
	case "dist":
		return makeDist(ctx)
	case "release":
		return makeRelease(ctx)
	case "check-versions":
		return versions.Check(".", version.Version)
	case "sync-versions":
		return versions.Sync(".", version.Version)
	}
	return errors.New("usage: ship dist | release | check-versions | sync-versions")
}

// take reads a variable, and hides it from the tests and every other child.
func take(name string) string {
	defer os.Unsetenv(name) //nolint:errcheck // it cannot fail on Linux
	return strings.TrimSpace(os.Getenv(name))
}

func arches() ([]string, error) {
	chosen := strings.Fields(strings.ToLower(strings.ReplaceAll(take("ARCHES"), ",", " ")))
	for _, arch := range chosen {
		if !slices.Contains(binary.Arches, arch) {
			return nil, hint.With(fmt.Errorf("ARCHES has %q", arch), "choose from: "+strings.Join(binary.Arches, " "))
		}
	}
	if len(chosen) == 0 {
		return binary.Arches, nil
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}

func makeDist(ctx context.Context) error {
	arches, err := arches()
	if err != nil {
		return err
	}
	plan, err := dist.Prepare(ctx, arches)
	if err != nil {
		return err
	}
	if err := plan.Build(ctx); err != nil {
		return err
	}
	fmt.Printf("dist/ has sagent %s for %s.\n", version.Version, strings.Join(arches, " and "))
	return nil
}

func makeRelease(ctx context.Context) (err error) {
	s := release.Settings{Base: take("BASE"), Tag: take("RELEASE_TAG")}
	login := registry.Login{User: take("REGISTRY_USER"), Password: take("REGISTRY_PASSWORD")}
	if s.Registry, err = registry.New(take("REGISTRY"), login); err != nil {
		return err
	}
	if s.Arches, err = arches(); err != nil {
		return err
	}
	if s.Podman, err = shellquote.Split(cmp.Or(take("PODMAN"), "podman")); err != nil {
		return fmt.Errorf("bad PODMAN: %w", err)
	}
	return release.Run(ctx, s, os.Stdout)
}
