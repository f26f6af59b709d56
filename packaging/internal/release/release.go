// Package release tests, builds and publishes the checkout that it runs in.
package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"sagent/internal/devtool"
	"sagent/internal/hint"
	"sagent/internal/version"
	"sagent/packaging/internal/child"
	"sagent/packaging/internal/dist"
	"sagent/packaging/internal/registry"
	"sagent/packaging/internal/versions"
)

// Settings say what to build from, and where to publish.
type Settings struct {
	Registry *registry.Registry
	Arches   []string
	// Base is the images' BASE, or "" for that of the Dockerfiles.
	Base string
	// Podman is the command, with any words before and after it.
	Podman []string
	// Tag is the git tag that asked for the release, or "".
	Tag string
}

// builder is a release for which nothing is lacking.
type builder struct {
	Settings
	release    registry.Release
	dist       dist.Plan
	helm, work string
}

// Run refuses as early as it can, since the tests take long. It builds nothing before they pass.
func Run(ctx context.Context, s Settings, progress io.Writer) error {
	release, err := identify(ctx, s.Tag)
	if err != nil {
		return err
	}
	pending, err := s.Registry.Pending(ctx, release)
	if err != nil {
		return err
	}
	b := builder{Settings: s, release: release}
	if err := b.findTools(ctx); err != nil {
		return err
	}
	fmt.Fprintln(progress, "Running the tests.")
	// With CI set none may be left out. MAKEFLAGS could tell make to ignore a failure.
	if err := child.Command(ctx, []string{"CI=true", "MAKEFLAGS=", "GNUMAKEFLAGS="}, "make", "test").Run(); err != nil {
		return hint.With(fmt.Errorf("the tests failed: %w", err), "nothing was built or published; fix them, commit, and run it again")
	}
	if b.work, err = os.MkdirTemp("", "sagent-release"); err != nil {
		return err
	}
	defer os.RemoveAll(b.work) //nolint:errcheck // it is a temporary directory
	artifacts, err := b.build(ctx, pending, progress)
	if err != nil {
		return err
	}
	if commit, err := cleanCommit(ctx); err != nil || commit != release.Commit {
		return hint.With(errors.Join(errors.New("the checkout changed while the release ran"), err), "nothing was published; run it again")
	}
	tagged, err := s.Registry.Publish(ctx, release, artifacts)
	for _, name := range tagged {
		fmt.Fprintf(progress, "Published %s/%s:%s\n", s.Registry, name, release.Version)
	}
	return err
}

func identify(ctx context.Context, tag string) (release registry.Release, err error) {
	if err := versions.Check(".", version.Version); err != nil {
		return release, err
	}
	if tag != "" && tag != "v"+version.Version {
		return release, hint.With(fmt.Errorf("the tag is %q, but the version is %s", tag, version.Version), "tag this commit v"+version.Version)
	}
	release.Version = version.Version
	// The chart is last, so that it never names an image that is not there.
	release.Names = append(slices.Sorted(maps.Keys(dockerfiles)), chartName)
	release.Commit, err = cleanCommit(ctx)
	return release, err
}

func cleanCommit(ctx context.Context) (string, error) {
	const next = "a release is one commit: run it in a git checkout with everything committed"
	changes, err := child.Output(ctx, "git", "status", "--porcelain", "--untracked-files=normal")
	if err != nil {
		return "", hint.With(err, next)
	} else if changes != "" {
		return "", hint.With(errors.New("the checkout has changes:\n"+changes), next)
	}
	return child.Output(ctx, "git", "rev-parse", "HEAD")
}

func (b *builder) findTools(ctx context.Context) (err error) {
	if _, err := child.Output(ctx, b.podman("--version")...); err != nil {
		return hint.With(fmt.Errorf("cannot build images: %w", err), "install Podman, or name its command in PODMAN")
	}
	if b.dist, err = dist.Prepare(ctx, b.Arches); err != nil {
		return err
	}
	b.helm, err = devtool.Helm.Path(ctx)
	return err
}

func (b *builder) build(ctx context.Context, pending []string, progress io.Writer) (map[string]registry.Artifact, error) {
	fmt.Fprintln(progress, "Filling dist/.")
	if err := b.dist.Build(ctx); err != nil {
		return nil, err
	}
	artifacts := map[string]registry.Artifact{}
	for _, name := range pending {
		fmt.Fprintf(progress, "Building %s.\n", name)
		var err error
		if name == chartName {
			artifacts[name], err = b.chart(ctx)
		} else {
			artifacts[name], err = b.image(ctx, name)
		}
		if err != nil {
			return nil, err
		}
	}
	return artifacts, nil
}

// annotations name the commit, by which a release that was cut off knows its own artifacts.
func (b *builder) annotations(title string) map[string]string {
	return map[string]string{
		ocispec.AnnotationTitle:    title,
		ocispec.AnnotationVersion:  b.release.Version,
		ocispec.AnnotationRevision: b.release.Commit,
		ocispec.AnnotationCreated:  b.dist.Date.Format(time.RFC3339),
	}
}
