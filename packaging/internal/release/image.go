package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/oci"

	"sagent/internal/hint"
	"sagent/packaging/internal/child"
	"sagent/packaging/internal/dist"
	"sagent/packaging/internal/registry"
)

// dockerfiles has the images by their names in the registry.
var dockerfiles = map[string]string{"login": "images/login.Dockerfile", "jail": "images/jail.Dockerfile", "sagent": "images/binary.Dockerfile"}

func (b *builder) podman(args ...string) []string { return slices.Concat(b.Podman, args) }

// image returns an index with an image for each architecture. Podman only
// builds and saves, so it never sees the registry's login.
func (b *builder) image(ctx context.Context, name string) (artifact registry.Artifact, err error) {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Annotations: b.annotations(name)}
	for _, arch := range b.Arches {
		part, err := b.imageFor(ctx, name, arch)
		if err != nil {
			next := "nothing was published; see Podman's message above"
			if arch != runtime.GOARCH {
				next += ". A build for " + arch + " needs a BASE of that architecture, and qemu-user-static"
			}
			return artifact, hint.With(fmt.Errorf("cannot build the %s image for %s: %w", name, arch, err), next)
		}
		artifact.Parts, index.Manifests = append(artifact.Parts, part), append(index.Manifests, part.Root)
	}
	artifact.MediaType = index.MediaType
	artifact.Manifest, err = json.Marshal(index)
	return artifact, err
}

func (b *builder) imageFor(ctx context.Context, name, arch string) (part registry.Part, err error) {
	local := fmt.Sprintf("localhost/sagent-release-%d:%s-%s", os.Getpid(), name, arch)
	args := []string{
		"build", "--layers", "--network", "host", "--format", "oci", "--platform", "linux/" + arch,
		"--file", dockerfiles[name], "--tag", local, "--build-arg", "SAGENT=" + dist.Binary(arch),
		"--label", ocispec.AnnotationVersion + "=" + b.release.Version,
	}
	if b.Base != "" {
		args = append(args, "--build-arg", "BASE="+b.Base)
	}
	if err := child.Command(ctx, nil, b.podman(append(args, ".")...)...).Run(); err != nil {
		return part, err
	}
	defer child.Output(context.WithoutCancel(ctx), b.podman("rmi", local)...) //nolint:errcheck // it only costs disk space
	// Through standard output, since under sudo a file would be root's.
	archive, err := os.Create(filepath.Join(b.work, name+"-"+arch+".tar"))
	if err != nil {
		return part, err
	}
	save := child.Command(ctx, nil, b.podman("save", "--quiet", "--format", "oci-archive", local)...)
	save.Stdout = archive
	if err := errors.Join(save.Run(), archive.Close()); err != nil {
		return part, err
	}
	return readImage(ctx, archive.Name(), local, arch)
}

func readImage(ctx context.Context, archive, tag, arch string) (part registry.Part, err error) {
	store, err := oci.NewFromTar(ctx, archive)
	if err != nil {
		return part, err
	}
	root, err := store.Resolve(ctx, tag)
	if err != nil {
		return part, err
	}
	manifest, err := decode[ocispec.Manifest](ctx, store, root)
	if err != nil {
		return part, err
	}
	config, err := decode[ocispec.Image](ctx, store, manifest.Config)
	if err != nil {
		return part, err
	}
	// With a base of the wrong architecture, Podman only warns.
	if config.Architecture != arch {
		return part, errors.New("it came out as an image for " + config.Architecture)
	}
	root.Annotations, root.Platform = nil, &config.Platform
	return registry.Part{Store: store, Root: root}, nil
}

func decode[T any](ctx context.Context, store content.Fetcher, blob ocispec.Descriptor) (value T, err error) {
	text, err := content.FetchAll(ctx, store, blob)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}
