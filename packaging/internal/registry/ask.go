package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"sagent/internal/hint"
	"sagent/packaging/internal/versions"
)

// manifestTypes must be complete: a registry calls a manifest unknown if its type is not asked for.
const manifestTypes = ocispec.MediaTypeImageIndex + ", " + ocispec.MediaTypeImageManifest +
	", application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, */*"

// Release is a version of some artifacts, built from one commit.
type Release struct {
	Version, Commit string
	// Names are tagged in this order. With the last one, the release is complete.
	Names []string
}

// published is what a tag leads to.
type published struct {
	exists bool
	commit string
}

// Pending asks about every artifact, and returns those to publish. Of a stable
// version, that is all of them, or the rest of a release of this very commit that was cut off.
func (r *Registry) Pending(ctx context.Context, release Release) ([]string, error) {
	var pending, taken []string
	for i, name := range release.Names {
		found, err := r.ask(ctx, name, release.Version)
		switch {
		case err != nil:
			return nil, hint.With(fmt.Errorf("cannot tell whether %s/%s:%s exists: %w", r, name, release.Version, r.scrub(err)),
				"check REGISTRY, REGISTRY_USER and REGISTRY_PASSWORD, and that the registry is up; then run it again")
		case !found.exists || !versions.Stable(release.Version):
			pending = append(pending, name)
		case found.commit != release.Commit || i == len(release.Names)-1:
			taken = append(taken, fmt.Sprintf("%s/%s:%s", r, name, release.Version))
		}
	}
	if taken != nil {
		return nil, hint.With(errors.New("a stable version is never overwritten, and the registry has "+strings.Join(taken, ", ")),
			"raise the version in internal/version/version.go, and run `make sync-versions`")
	}
	return pending, nil
}

// ask takes a tag for absent only when the registry says so in the protocol's own words. Any web server can say 404.
func (r *Registry) ask(ctx context.Context, name, tag string) (published, error) {
	ctx, cancel := context.WithTimeout(ctx, r.askLimit)
	defer cancel()
	response, err := r.get(ctx, name, "manifests/"+tag, manifestTypes)
	if err != nil {
		return published{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4<<20))
	if err != nil {
		return published{}, err
	}
	var answer struct {
		SchemaVersion int
		Annotations   map[string]string
		Errors        errcode.Errors
	}
	understood := json.Unmarshal(body, &answer) == nil
	switch {
	case understood && response.StatusCode == http.StatusOK && answer.SchemaVersion > 0:
		return published{true, answer.Annotations[ocispec.AnnotationRevision]}, nil
	case !understood || len(answer.Errors) == 0:
		return published{}, fmt.Errorf("the answer, with status %d, is not a registry's", response.StatusCode)
	case response.StatusCode == http.StatusNotFound && !slices.ContainsFunc(answer.Errors, meansMoreThanAbsent):
		return published{}, nil
	}
	return published{}, fmt.Errorf("status %d: %w", response.StatusCode, answer.Errors)
}

func meansMoreThanAbsent(e errcode.Error) bool {
	return e.Code != errcode.ErrorCodeManifestUnknown && e.Code != errcode.ErrorCodeNameUnknown
}
