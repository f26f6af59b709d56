//go:build e2e && dist

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

const registryUser, registryPassword = "publisher", "open-sesame-4711"

// registry is Debian's docker-registry on loopback. As on ghcr.io, it takes only
// tokens, and its /token gives anyone the right to pull, and a login the right to push.
type registry struct {
	t           *testing.T
	host        string
	key         *ecdsa.PrivateKey
	certificate []byte
	// writes counts the requests that would change something.
	writes atomic.Int32
	// cutAt is the end of a path that cannot be written.
	cutAt atomic.Value
}

func startRegistry(t *testing.T, program string) *registry {
	dir, err := os.MkdirTemp("", "registry") //nolint:usetesting // a socket's path must be short
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	r := &registry{t: t}
	r.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	r.certificate, err = x509.CreateCertificate(rand.Reader, template, template, r.key.Public(), r.key)
	check(t, err)
	check(t, os.WriteFile(dir+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.certificate}), 0o600))

	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", dir+"/socket") }
	front := httptest.NewServer(r.front(&httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: dial},
		Rewrite:   func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", p.In.Host },
	}))
	t.Cleanup(front.Close)
	r.host = front.Listener.Addr().String()

	check(t, os.WriteFile(dir+"/config.yml", fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: %[1]s/data}}
http: {net: unix, addr: %[1]s/socket}
auth: {token: {realm: "%[2]s/token", service: lab, issuer: lab, rootcertbundle: %[1]s/ca.pem}}
`, dir, front.URL), 0o600))
	server := exec.Command("timeout", "1500", program, "serve", dir+"/config.yml")
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Process.Signal(os.Interrupt); _ = server.Wait() })
	mustScript(t, dir, "until [ -S socket ]; do ((SECONDS < 60)); sleep 0.05; done")
	return r
}

func (r *registry) front(backend http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/token" {
			r.token(w, request)
			return
		}
		if request.Method != http.MethodGet && request.Method != http.MethodHead {
			r.writes.Add(1)
			if cut, _ := r.cutAt.Load().(string); cut != "" && strings.HasSuffix(request.URL.Path, cut) {
				panic(http.ErrAbortHandler)
			}
		}
		backend.ServeHTTP(w, request)
	}
}

func (r *registry) token(w http.ResponseWriter, request *http.Request) {
	actions := `"pull"`
	if user, password, given := request.BasicAuth(); user == registryUser && password == registryPassword {
		actions = `"pull","push"`
	} else if given {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"errors":[{"code":"DENIED","message":"%s is wrong"}]}`, password)
		return
	}
	var access []string
	for _, scope := range request.URL.Query()["scope"] {
		access = append(access, fmt.Sprintf(`{"type":"repository","name":%q,"actions":[%s]}`, strings.Split(scope, ":")[1], actions))
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(fmt.Appendf(nil, `{"alg":"ES256","x5c":[%q]}`, base64.StdEncoding.EncodeToString(r.certificate))) + "." +
		encode(fmt.Appendf(nil, `{"iss":"lab","aud":"lab","exp":%d,"access":[%s]}`, time.Now().Add(time.Hour).Unix(), strings.Join(access, ",")))
	sum := sha256.Sum256([]byte(signed))
	x, y, err := ecdsa.Sign(rand.Reader, r.key, sum[:])
	if err != nil {
		panic(err)
	}
	fmt.Fprintf(w, `{"token":"%s.%s"}`, signed, encode(append(x.FillBytes(make([]byte, 32)), y.FillBytes(make([]byte, 32))...)))
}

func (r *registry) repository(name string) *remote.Repository {
	repository, err := remote.NewRepository(r.host + "/" + name)
	check(r.t, err)
	repository.PlainHTTP = true
	repository.Client = &auth.Client{Credential: auth.StaticCredential(r.host, auth.Credential{Username: registryUser, Password: registryPassword})}
	return repository
}

// occupy publishes an index that no release made.
func (r *registry) occupy(name, tag string) {
	r.t.Helper()
	_, err := oras.TagBytes(r.t.Context(), r.repository(name), ocispec.MediaTypeImageIndex,
		[]byte(`{"schemaVersion":2,"mediaType":"`+ocispec.MediaTypeImageIndex+`","manifests":[]}`), tag)
	check(r.t, err)
}

// digest is "" for a tag that is not there.
func (r *registry) digest(name, tag string) string {
	found, _ := r.repository(name).Resolve(r.t.Context(), tag)
	return found.Digest.String()
}

func (r *registry) architectures(name, tag string) (all []string) {
	r.t.Helper()
	_, text, err := oras.FetchBytes(r.t.Context(), r.repository(name), tag, oras.DefaultFetchBytesOptions)
	check(r.t, err)
	var index ocispec.Index
	check(r.t, json.Unmarshal(text, &index))
	for _, image := range index.Manifests {
		all = append(all, image.Platform.Architecture)
	}
	return all
}
