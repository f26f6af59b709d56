// Package registry publishes one version of some artifacts to an OCI registry,
// and never overwrites a stable one. It talks to nothing but that registry and
// the token service that it names.
package registry

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	oci "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"sagent/internal/hint"
)

// Login is who publishes. Without a password, that of `docker login` is used, if any.
type Login struct{ User, Password string }

// Registry is a host, and the path that the artifacts' names are below.
type Registry struct {
	address   string
	login     Login
	client    *auth.Client
	plainHTTP bool
	askLimit  time.Duration
}

// New checks an address such as registry.example.com/team. It asks nothing yet.
func New(address string, login Login) (*Registry, error) {
	const example = "set it to a host and a path in lower case, such as REGISTRY=registry.example.com/team"
	address = strings.TrimRight(strings.TrimPrefix(strings.TrimSpace(address), "oci://"), "/")
	if strings.Contains(address, "@") { // not to be repeated
		return nil, hint.With(errors.New("REGISTRY has a login in it"), "put that in the variables REGISTRY_USER and REGISTRY_PASSWORD")
	}
	// Without a dot or a port, Kubernetes would take the host for an account on Docker Hub.
	ref, err := oci.ParseReference(address + "/name")
	if err != nil || ref.Reference != "" || (!strings.ContainsAny(ref.Registry, ".:") && ref.Registry != "localhost") {
		return nil, hint.With(fmt.Errorf("REGISTRY is %q, which is no registry's address", address), example)
	}
	if (login.User == "") != (login.Password == "") {
		return nil, hint.With(errors.New("only one of REGISTRY_USER and REGISTRY_PASSWORD is set"), "set both, or neither")
	}
	credential := auth.StaticCredential(ref.Registry, auth.Credential{Username: login.User, Password: login.Password})
	if login.Password == "" {
		if store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{}); err == nil { // else the registry will say that it wants a login
			credential = credentials.Credential(store)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = 5 * time.Minute
	client := &auth.Client{Client: &http.Client{Transport: transport}, Cache: auth.NewCache(), Credential: credential}
	return &Registry{address: address, login: login, client: client, askLimit: 30 * time.Second}, nil
}

func (r *Registry) String() string { return r.address }

func (r *Registry) repository(name string) *remote.Repository {
	host, path, _ := strings.Cut(r.address+"/"+name, "/")
	return &remote.Repository{Client: r.client, Reference: oci.Reference{Registry: host, Repository: path}, PlainHTTP: r.plainHTTP}
}

// get asks over TLS. Only a registry on loopback may speak plain HTTP.
func (r *Registry) get(ctx context.Context, name, path, accept string) (*http.Response, error) {
	ref := r.repository(name).Reference
	at := url.URL{Scheme: "https", Host: ref.Host(), Path: "/v2/" + ref.Repository + "/" + path}
	if r.plainHTTP {
		at.Scheme = "http"
	}
	request, err := http.NewRequestWithContext(auth.AppendRepositoryScope(ctx, ref, auth.ActionPull, auth.ActionPush), http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	response, err := r.client.Do(request)
	if errors.Is(err, http.ErrSchemeMismatch) && !r.plainHTTP && isLoopback(at.Hostname()) {
		r.plainHTTP = true
		return r.get(ctx, name, path, accept)
	}
	return response, err
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host) // a name is no loopback address
	return host == "localhost" || address.IsLoopback()
}

// scrub makes an error fit for a log: a server may repeat what it was sent.
func (r *Registry) scrub(err error) error {
	text := err.Error()
	if r.login.Password != "" {
		basic := base64.StdEncoding.EncodeToString([]byte(r.login.User + ":" + r.login.Password))
		text = strings.NewReplacer(r.login.Password, "***", basic, "***").Replace(text)
	}
	return errors.New(strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, text))
}
