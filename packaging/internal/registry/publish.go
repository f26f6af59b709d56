package registry

import (
	"bytes"
	"context"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"

	"sagent/internal/hint"
)

// Artifact is a manifest or an index, and what it refers to.
type Artifact struct {
	MediaType string
	Manifest  []byte
	Parts     []Part
}

// Part is a blob, or an image with its blobs, and where to read it.
type Part struct {
	Store content.ReadOnlyStorage
	Root  ocispec.Descriptor
}

// Publish uploads everything before it sets any tag, so that little can be cut
// off halfway. It asks before each of the two, and returns the names that it tagged.
func (r *Registry) Publish(ctx context.Context, release Release, artifacts map[string]Artifact) ([]string, error) {
	if _, err := r.eachPending(ctx, release, artifacts, r.upload); err != nil {
		return nil, err
	}
	return r.eachPending(ctx, release, artifacts, func(ctx context.Context, name string, a Artifact) error {
		return r.repository(name).PushReference(ctx, content.NewDescriptorFromBytes(a.MediaType, a.Manifest), bytes.NewReader(a.Manifest), release.Version)
	})
}

func (r *Registry) eachPending(ctx context.Context, release Release, artifacts map[string]Artifact,
	do func(context.Context, string, Artifact) error,
) ([]string, error) {
	const again = "run it again from the same commit: it keeps what is published, and adds the rest"
	pending, err := r.Pending(ctx, release)
	if err != nil {
		return nil, err
	}
	for i, name := range pending {
		artifact, built := artifacts[name]
		if !built {
			return pending[:i], hint.With(fmt.Errorf("%s/%s:%s was deleted while the release ran", r, name, release.Version), again)
		}
		if err := do(ctx, name, artifact); err != nil {
			return pending[:i], hint.With(fmt.Errorf("cannot publish %s/%s:%s: %w", r, name, release.Version, r.scrub(err)), again)
		}
	}
	return pending, nil
}

func (r *Registry) upload(ctx context.Context, name string, a Artifact) error {
	for _, part := range a.Parts {
		if err := oras.CopyGraph(ctx, part.Store, r.repository(name), part.Root, oras.DefaultCopyGraphOptions); err != nil {
			return err
		}
	}
	return nil
}
