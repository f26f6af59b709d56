package registry

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"
)

// These servers misbehave as a real registry cannot be made to. The end-to-end tests have the real one.

const (
	password = "open-sesame"
	unknown  = `{"errors":[{"code":"MANIFEST_UNKNOWN"}]}`
)

var stable = Release{Version: "1.2.3", Commit: "abc", Names: []string{"jail", "login", "chart"}}

func connect(t *testing.T, server *httptest.Server) *Registry {
	t.Helper()
	t.Cleanup(server.Close)
	r, err := New(server.Listener.Addr().String()+"/team", Login{"user", password})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func manifestOf(commit string) http.HandlerFunc {
	return answer(http.StatusOK, fmt.Sprintf(`{"schemaVersion":2,"annotations":{%q:%q}}`, ocispec.AnnotationRevision, commit))
}

// having answers for the artifacts that it is given, and knows no other.
func having(artifacts map[string]http.HandlerFunc) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler, ok := artifacts[strings.Split(r.URL.Path, "/")[3]]; ok {
			handler(w, r)
		} else {
			answer(http.StatusNotFound, unknown)(w, r)
		}
	}))
}

func TestAnyOtherAnswerIsARefusal(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"401":                   answer(401, `{"errors":[{"code":"UNAUTHORIZED"}]}`),
		"403":                   answer(403, `{"errors":[{"code":"DENIED"}]}`),
		"429":                   answer(429, `{"errors":[{"code":"TOOMANYREQUESTS"}]}`),
		"500":                   answer(500, ""),
		"500 that says unknown": answer(500, unknown),
		"a web server's 404":    http.NotFound,
		"an empty 404":          answer(404, ""),
		"another API's 404":     answer(404, `{"message":"Not Found"}`),
		"a 404 that hides":      answer(404, `{"errors":[{"code":"NAME_UNKNOWN"},{"code":"DENIED"}]}`),
		"a login page":          answer(200, "<html>Sign in</html>"),
		"an empty object":       answer(200, "{}"),
		"no end":                answer(404, unknown+strings.Repeat("x", 5<<20)),
		"a closed connection":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"a loop":                func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) },
		"an echo": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("WWW-Authenticate", `Basic realm="x"`)
			answer(401, fmt.Sprintf(`{"errors":[{"code":"DENIED","message":"\u001b[2J %s %s"}]}`, r.Header.Get("Authorization"), password))(w, r)
		},
	} {
		// Only the last artifact fails, so each must be asked about.
		for _, version := range []string{"1.2.3", "1.2.3-rc.1"} {
			r := connect(t, having(map[string]http.HandlerFunc{"chart": handler}))
			_, err := r.Publish(t.Context(), Release{version, "abc", stable.Names}, nil)
			if err == nil || !strings.Contains(err.Error(), "cannot tell whether "+r.String()+"/chart:"+version) {
				t.Errorf("%s: got %v", name, err)
			} else if text := err.Error(); strings.Contains(text, password) || strings.Contains(text, "dXNlcjpv") || strings.Contains(text, "\x1b") {
				t.Errorf("%s: the error is unfit for a log: %q", name, text)
			}
		}
	}
}

func TestSilenceIsARefusal(t *testing.T) {
	r := connect(t, httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })))
	r.askLimit = 50 * time.Millisecond
	if _, err := r.Pending(t.Context(), stable); err == nil || !strings.Contains(err.Error(), "deadline exceeded") {
		t.Errorf("got %v", err)
	}
}

func TestACertificateMustBeTrusted(t *testing.T) {
	server := httptest.NewUnstartedServer(answer(http.StatusNotFound, unknown))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r := connect(t, server)
	if _, err := r.Pending(t.Context(), stable); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
	r.client.Client = server.Client()
	if pending, err := r.Pending(t.Context(), stable); err != nil || len(pending) != 3 {
		t.Errorf("with the certificate trusted: got %v, %v", pending, err)
	}
}

func TestOnlyLoopbackMaySpeakPlainHTTP(t *testing.T) {
	for host, want := range map[string]bool{"localhost": true, "127.0.0.1": true, "::1": true, "127.0.0.1.example.com": false, "192.0.2.1": false} {
		if isLoopback(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}

func TestWhatIsPending(t *testing.T) {
	type has = map[string]http.HandlerFunc
	ours, theirs := manifestOf("abc"), manifestOf("def")
	for name, c := range map[string]struct {
		version string
		has     has
		want    []string // nil is a refusal
	}{
		"nothing there":          {"1.2.3", nil, stable.Names},
		"no such repository":     {"1.2.3", has{"jail": answer(404, `{"errors":[{"code":"NAME_UNKNOWN"}]}`)}, stable.Names},
		"cut off":                {"1.2.3", has{"jail": ours}, []string{"login", "chart"}},
		"complete":               {"1.2.3", has{"jail": ours, "login": ours, "chart": ours}, nil},
		"an image lost since":    {"1.2.3", has{"chart": ours}, nil},
		"another commit's":       {"1.2.3", has{"jail": ours, "login": theirs}, nil},
		"pushed by hand":         {"1.2.3", has{"login": answer(200, `{"schemaVersion":2}`)}, nil},
		"a complete pre-release": {"1.2.3-rc.1", has{"jail": ours, "login": theirs, "chart": theirs}, stable.Names},
	} {
		got, err := connect(t, having(c.has)).Pending(t.Context(), Release{c.version, "abc", stable.Names})
		if !slices.Equal(got, c.want) || (c.want == nil) != strings.Contains(fmt.Sprint(err), "never overwritten") {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAVersionThatAppearsDuringTheUploadIsKept(t *testing.T) {
	store := memory.New()
	blob, err := oras.PushBytes(t.Context(), store, "application/octet-stream", []byte("layer"))
	if err != nil {
		t.Fatal(err)
	}
	uploaded := false
	r := connect(t, having(map[string]http.HandlerFunc{"chart": func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodHead: // the blob is there already
			uploaded = true
			w.Header().Set("Content-Length", fmt.Sprint(blob.Size))
		case r.Method != http.MethodGet:
			t.Errorf("%s %s", r.Method, r.URL)
		case uploaded:
			manifestOf("def")(w, r)
		default:
			answer(http.StatusNotFound, unknown)(w, r)
		}
	}}))
	artifacts := map[string]Artifact{"jail": {}, "login": {}, "chart": {Parts: []Part{{store, blob}}}}
	if tagged, err := r.Publish(t.Context(), stable, artifacts); tagged != nil || !strings.Contains(fmt.Sprint(err), "never overwritten") {
		t.Errorf("tagged %v, with %v", tagged, err)
	}
}

func TestAddresses(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	for address, want := range map[string]string{
		"ghcr.io/team/sagent": "ghcr.io/team/sagent", " oci://example.com/team/\r\n": "example.com/team", "localhost:5000": "localhost:5000",
		"": "", "team": "", "team/sagent": "", "example.com/Team": "", "https://example.com": "", "example.com/team:1.0": "", "example.com/a b": "",
		"user:" + password + "@example.com": "",
	} {
		r, err := New(address, Login{})
		if (err != nil) != (want == "") || (err == nil && r.String() != want) || strings.Contains(fmt.Sprint(err), password) {
			t.Errorf("%q: got %v, %v", address, r, err)
		}
	}
}
