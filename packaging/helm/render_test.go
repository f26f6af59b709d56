//go:build helm

package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"sagent/internal/devtool"
)

const (
	chart = "./sagent"
	// least is the smallest install.
	least = "{controller: {externalConfig: {host: 192.0.2.1}}, slurmKeyRef: {name: slurm-key}, image: {registry: registry.example.com/hpc}}"
)

var helmPath string

func TestMain(m *testing.M) {
	var err error
	if helmPath, err = devtool.Helm.Path(context.Background()); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	m.Run()
}

// helm runs Helm with none of the caller's settings. Each of values is a file's text.
func helm(t *testing.T, args []string, values ...string) (string, error) {
	t.Helper()
	home := t.TempDir()
	cmd := exec.CommandContext(t.Context(), helmPath, args...)
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	for i, text := range values {
		name := filepath.Join(home, fmt.Sprintf("values%d.yaml", i))
		check(t, os.WriteFile(name, []byte(text), 0o600))
		cmd.Args = append(cmd.Args, "--values", name)
	}
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, out, &complaints)
	}
	return string(out), err
}

// manifest is a rendered release.
type manifest struct {
	t       *testing.T
	text    string
	objects []object
}

func templateArgs(release, dir string) []string {
	return []string{"template", release, dir, "--namespace", "hpc"}
}

// render renders the release demo with these values on top of the least.
func render(t *testing.T, values ...string) manifest {
	t.Helper()
	return renderWith(t, templateArgs("demo", chart), append([]string{least}, values...)...)
}

func renderEverything(t *testing.T, values ...string) manifest {
	t.Helper()
	return renderWith(t, templateArgs("demo", chart), append([]string{everything(t)}, values...)...)
}

func everything(t *testing.T) string { return read(t, "testdata/everything.yaml") }

func renderWith(t *testing.T, args []string, values ...string) manifest {
	t.Helper()
	text, err := helm(t, args, values...)
	check(t, err)
	m := manifest{t: t, text: text}
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err = documents.Decode(&document); errors.Is(err, io.EOF) {
			return m
		}
		check(t, err)
		o := object{node: document.Content[0]}
		if check(t, document.Decode(&o)); o.Kind != "" {
			m.objects = append(m.objects, o)
		}
	}
}

func (m manifest) all(kind string) (found []object) {
	for _, o := range m.objects {
		if o.Kind == kind {
			found = append(found, o)
		}
	}
	return found
}

func (m manifest) names(kind string) (names []string) {
	for _, o := range m.all(kind) {
		names = append(names, o.Metadata.Name)
	}
	return names
}

func (m manifest) get(kind, name string) object {
	m.t.Helper()
	for _, o := range m.all(kind) {
		if o.Metadata.Name == name {
			return o
		}
	}
	m.t.Fatalf("there is no %s %s, only %v", kind, name, m.names(kind))
	return object{}
}

func (m manifest) set(key string) object {
	m.t.Helper()
	return m.get("StatefulSet", "demo-"+key)
}

func (m manifest) job() object {
	m.t.Helper()
	jobs := m.all("Job")
	if len(jobs) != 1 {
		m.t.Fatalf("there are %d Jobs, want one", len(jobs))
	}
	return jobs[0]
}

// login gives values to the set that is there by default.
func login(values string) string { return "loginsets: {login: {" + values + "}}" }

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func refused(t *testing.T, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("it succeeded, and should have said %q", wants)
	}
	contains(t, err.Error(), wants...)
}
