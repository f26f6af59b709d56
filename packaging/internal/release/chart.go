package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"go.yaml.in/yaml/v3"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"

	"sagent/packaging/internal/child"
	"sagent/packaging/internal/registry"
)

const (
	chartDir = "packaging/helm/sagent"
	// chartName has a directory, since the binary's image is called sagent too.
	chartName = "charts/sagent"

	chartConfigType = "application/vnd.cncf.helm.config.v1+json"
	chartLayerType  = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// chart returns what `helm push` would upload. That command sets the tag at once.
func (b *builder) chart(ctx context.Context) (artifact registry.Artifact, err error) {
	config, archive, err := b.packChart(ctx)
	if err != nil {
		return artifact, fmt.Errorf("cannot pack the chart: %w", err)
	}
	store := memory.New()
	configBlob, configErr := oras.PushBytes(ctx, store, chartConfigType, config)
	layer, layerErr := oras.PushBytes(ctx, store, chartLayerType, archive)
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: configBlob, Layers: []ocispec.Descriptor{layer}, Annotations: b.annotations("sagent"),
	})
	parts := []registry.Part{{Store: store, Root: configBlob}, {Store: store, Root: layer}}
	return registry.Artifact{MediaType: ocispec.MediaTypeImageManifest, Manifest: manifest, Parts: parts}, errors.Join(configErr, layerErr, err)
}

// packChart returns Chart.yaml as JSON, and the archive.
func (b *builder) packChart(ctx context.Context) (config, archive []byte, err error) {
	dir := filepath.Join(b.work, "sagent")
	if err := os.CopyFS(dir, os.DirFS(chartDir)); err != nil {
		return nil, nil, err
	}
	if err := setRegistry(filepath.Join(dir, "values.yaml"), b.Registry.String()); err != nil {
		return nil, nil, err
	}
	if _, err := child.Output(ctx, b.helm, "package", dir, "--destination", b.work); err != nil {
		return nil, nil, err
	}
	if archive, err = os.ReadFile(filepath.Join(b.work, "sagent-"+b.release.Version+".tgz")); err != nil {
		return nil, nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, "Chart.yaml"))
	if err != nil {
		return nil, nil, err
	}
	var metadata any // every field is passed on, whichever Helm has
	if err := yaml.Unmarshal(text, &metadata); err != nil {
		return nil, nil, err
	}
	config, err = json.Marshal(metadata)
	return config, archive, err
}

// setRegistry replaces the placeholder as text, which keeps the comments that `helm show values` prints.
func setRegistry(valuesFile, address string) error {
	text, err := os.ReadFile(valuesFile)
	if err != nil {
		return err
	}
	var values struct{ Image struct{ Registry string } }
	if err := yaml.Unmarshal(text, &values); err != nil {
		return err
	}
	if values.Image.Registry == "" {
		return errors.New("values.yaml has no image.registry to replace")
	}
	text = bytes.ReplaceAll(text, []byte(values.Image.Registry), []byte(address))
	if err := yaml.Unmarshal(text, &values); err != nil || values.Image.Registry != address {
		return fmt.Errorf("values.yaml cannot hold %s as image.registry; put its placeholder in quotes", address)
	}
	return os.WriteFile(valuesFile, text, 0o644)
}
