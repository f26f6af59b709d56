//go:build helm && kube

package helm

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// apiServer is a real Kubernetes API without controllers or nodes, so nothing in it ever runs.
type apiServer struct{ dir string }

func startAPIServer(t *testing.T) apiServer {
	t.Helper()
	api, token := apiServer{t.TempDir()}, rand.Text()
	ports := freePorts(t, 3)
	store, peers := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	for name, text := range map[string]string{
		"tokens":      token + ",admin,admin,system:masters\n",
		"signing.pem": signingKey(t),
		"kubeconfig": fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: %q}}]
users: [{name: admin, user: {token: %s}}]`, ports[2], api.path("apiserver.crt"), token),
	} {
		check(t, os.WriteFile(api.path(name), []byte(text), 0o600))
	}
	api.start(t, "etcd", "--data-dir", api.path("store"), "--unsafe-no-fsync",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	api.start(t, "kube-apiserver", "--etcd-servers", store, "--cert-dir", api.dir, "--token-auth-file", api.path("tokens"),
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", ports[2], "--endpoint-reconciler-type", "none",
		"--service-account-issuer", "test", "--service-account-key-file", api.path("signing.pem"),
		"--service-account-signing-key-file", api.path("signing.pem"), "--disable-admission-plugins", "ServiceAccount",
		"--service-cluster-ip-range", "10.96.0.0/24", "--authorization-mode", "RBAC", "--allow-privileged")

	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		_, err := api.try(t, "", "get", "--raw", "/readyz")
		if err == nil {
			return api
		}
		if time.Now().After(deadline) {
			t.Fatalf("the API server is not ready: %v\n%s\n%s", err, read(t, api.path("etcd.log")), read(t, api.path("kube-apiserver.log")))
		}
	}
}

func (api apiServer) path(name string) string { return filepath.Join(api.dir, name) }

func (api apiServer) start(t *testing.T, program string, args ...string) {
	t.Helper()
	log, err := os.Create(api.path(program + ".log"))
	check(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no cleanup
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v\nconda-forge has these programs, in kubernetes-server, kubernetes-client and etcd", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
}

func freePorts(t *testing.T, count int) (ports []string) {
	t.Helper()
	for range count {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer l.Close()
		ports = append(ports, strings.TrimPrefix(l.Addr().String(), "127.0.0.1:"))
	}
	return ports
}

func signingKey(t *testing.T) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

// try runs kubectl.
func (api apiServer) try(t *testing.T, input string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "kubectl", args...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + api.dir, "KUBECONFIG=" + api.path("kubeconfig")}, strings.NewReader(input)
	if cmd.Err != nil {
		t.Fatalf("%v\nconda-forge has it, in kubernetes-client", cmd.Err)
	}
	return output(cmd)
}

func (api apiServer) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := api.try(t, "", args...)
	check(t, err)
	return strings.TrimSpace(out)
}

// release is the release demo, in a namespace of its own.
type release struct {
	t         *testing.T
	api       apiServer
	namespace string
}

func (api apiServer) release(t *testing.T, namespace string) release {
	t.Helper()
	t.Parallel()
	api.kubectl(t, "create", "namespace", namespace)
	return release{t, api, namespace}
}

func (r release) helm(args []string, values ...string) (string, error) {
	r.t.Helper()
	return helm(r.t, append(args, "--namespace", r.namespace, "--kubeconfig", r.api.path("kubeconfig")), values...)
}

// upgrade also installs.
func (r release) upgrade(values ...string) (notes string, err error) {
	r.t.Helper()
	return r.helm([]string{"upgrade", "--install", "demo", chart}, values...)
}

func (r release) apply(values ...string) (notes string) {
	r.t.Helper()
	notes, err := r.upgrade(values...)
	check(r.t, err)
	return notes
}

// get prints a JSON path of each of the objects.
func (r release) get(objects, path string) string {
	r.t.Helper()
	return r.kubectl(slices.Concat([]string{"get"}, strings.Fields(objects), []string{"-o", "jsonpath={range .items[*]}" + path + " {end}"})...)
}

func (r release) kubectl(args ...string) string {
	r.t.Helper()
	return r.api.kubectl(r.t, append([]string{"--namespace", r.namespace}, args...)...)
}

// becomeReady says what a controller would, of the set login.
func (r release) becomeReady(replicas int) {
	r.t.Helper()
	r.kubectl("patch", "statefulset", "demo-login", "--subresource", "status", "--patch", fmt.Sprintf(`{"status": {"replicas": %d, "readyReplicas": %[1]d}}`, replicas))
}
