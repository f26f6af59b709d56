//go:build helm

package helm

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sagent/internal/version"
)

func TestLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{least, everything(t)} {
		_, err := helm(t, []string{"lint", "--strict", chart}, values)
		check(t, err)
	}
}

func TestSameBytesTwice(t *testing.T) {
	t.Parallel()
	first := renderEverything(t).text
	for range 3 {
		if again := renderEverything(t).text; again != first {
			t.Fatalf("two renderings differ:\n%s\n\n%s", first, again)
		}
	}
}

func TestSmallestInstall(t *testing.T) {
	t.Parallel()
	m := render(t)
	var kinds []string
	for _, o := range m.objects {
		kinds = append(kinds, o.Kind)
		equal(t, o.Kind+"'s namespace", o.Metadata.Namespace, "hpc")
	}
	slices.Sort(kinds)
	equal(t, "kinds", kinds, []string{"ConfigMap", "PersistentVolumeClaim", "PersistentVolumeClaim", "Service", "Service", "StatefulSet"})
	set := m.set("login")
	equal(t, "replicas", set.Spec.Replicas, 1)
	equal(t, "the homes", mounted(t, set, "/home"), "claim demo-login-homes")
	lacksFlags(t, set, "--host-key-dir", "--id-range", "--internal-from", "--metrics-users", "--worker-key", "--worker-known-hosts")
	equal(t, "what uninstall does to the homes", m.get("PersistentVolumeClaim", "demo-login-homes").Metadata.Annotations["helm.sh/resource-policy"], "keep")
}

func TestNoPodHasAToken(t *testing.T) {
	t.Parallel()
	m := renderEverything(t)
	for _, o := range append(m.all("StatefulSet"), m.job()) {
		equal(t, o.Metadata.Name+"'s token", o.field(t, "spec", "template", "spec", "automountServiceAccountToken"), "false")
		equal(t, o.Metadata.Name+"'s links", o.field(t, "spec", "template", "spec", "enableServiceLinks"), "false")
	}
}

func TestEveryPodTakesAnnotations(t *testing.T) {
	t.Parallel()
	m := render(t, `
podAnnotations: {all: "1", own: nobody, karpenter.sh/do-not-disrupt: "false"}
jail: {populate: {enabled: true, podAnnotations: {own: ""}}}
loginsets: {login: {podAnnotations: {own: login}}, other: {}}`)
	of := func(o object) []string {
		a := o.Spec.Template.Metadata.Annotations
		return []string{a["all"], a["own"], a["karpenter.sh/do-not-disrupt"]}
	}
	equal(t, "login's", of(m.set("login")), []string{"1", "login", "false"})
	equal(t, "the other set's", of(m.set("other")), []string{"1", "nobody", "false"})
	equal(t, "the Job's", of(m.job()), []string{"1", "", "false"})
}

func TestImages(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("ab", 32)
	m := render(t, `
image: {registry: "registry.example.com:5000/hpc/"}
imagePullSecrets: [{name: pull}]
jail: {populate: {enabled: true}}
loginsets:
  tagged: {image: {repository: example.com/mine, tag: "1.10"}}
  pinned: {image: {tag: ignored, digest: "`+digest+`"}}`)
	equal(t, "login", m.set("login").container().Image, "registry.example.com:5000/hpc/login:"+version.Version)
	equal(t, "tagged", m.set("tagged").container().Image, "example.com/mine:1.10")
	equal(t, "pinned", m.set("pinned").container().Image, "registry.example.com:5000/hpc/login@"+digest)
	equal(t, "its init container", m.set("pinned").pod().InitContainers[0].Image, m.set("pinned").container().Image)
	equal(t, "jail", m.job().container().Image, "registry.example.com:5000/hpc/jail:"+version.Version)
	next := render(t, "{image: {tag: next}, jail: {populate: {enabled: true}}, loginsets: {held: {image: {tag: old}}}}")
	equal(t, "with one tag for all", []string{next.set("login").container().Image, next.job().container().Image, next.set("held").container().Image},
		[]string{"registry.example.com/hpc/login:next", "registry.example.com/hpc/jail:next", "registry.example.com/hpc/login:old"})
	for _, o := range []object{m.set("login"), m.job()} {
		equal(t, "pull secrets", o.field(t, "spec", "template", "spec", "imagePullSecrets"), "[{name: pull}]")
	}
}

func TestNamesFitAndStayApart(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 60)
	for _, release := range []string{strings.Repeat("r", 53), "1.dotted"} {
		m := renderWith(t, templateArgs(release, chart), least, "{jail: {populate: {enabled: true}}, loginsets: {"+long+"a: {replicas: 1}, "+long+"b: {replicas: 1}}}")
		names := m.names("StatefulSet")
		equal(t, "different names", len(slices.Compact(slices.Sorted(slices.Values(names)))), 3)
		for _, name := range names {
			if !regexp.MustCompile(`^[a-z][-a-z0-9]{0,50}[a-z0-9]$`).MatchString(name) {
				t.Errorf("%s cannot name both a Service and a StatefulSet", name)
			}
		}
		for _, name := range m.names("Service") {
			if !regexp.MustCompile(`^[a-z][-a-z0-9]{0,61}[a-z0-9]$`).MatchString(name) {
				t.Errorf("%s cannot name a Service", name)
			}
		}
		if name := m.job().Metadata.Name; len(name) > 63 {
			t.Errorf("the Job's name %s does not fit in its pods' label", name)
		}
	}
}

func TestWhatRestartsNoPod(t *testing.T) {
	t.Parallel()
	spec := func(m manifest) string { return m.set("login").field(t, "spec") }
	before := spec(render(t))
	equal(t, "after changes that the daemon reloads", spec(render(t, login(`
  users: [{name: alice, uid: 2001}], groupIds: {research: 3000}, rootSshAuthorizedKeys: ssh-ed25519 AAAA,
  extraSshdConfig: X11Forwarding no, service: {spec: {type: NodePort}}, podDisruptionBudget: {enabled: true}`))), before)

	next := filepath.Join(t.TempDir(), "sagent")
	check(t, os.CopyFS(next, os.DirFS(chart)))
	about := regexp.MustCompile(`(?m)^version: .*`).ReplaceAllString(read(t, chart+"/Chart.yaml"), "version: 99.0.0+build")
	check(t, os.WriteFile(next+"/Chart.yaml", []byte(about), 0o600))
	m := renderWith(t, templateArgs("demo", next), least)
	equal(t, "the next chart's label", m.set("login").Metadata.Labels["helm.sh/chart"], "sagent-99.0.0_build")
	equal(t, "with the next chart", spec(m), before)
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	const (
		quoted = `"a: b\n---\nkind: Pod\n  # \"{{ fail 1 }}\" \\ é\nAAAA"`
		text   = "a: b\n---\nkind: Pod\n  # \"{{ fail 1 }}\" \\ é\nAAAA"
	)
	m := render(t, login(strings.ReplaceAll(`extraSshdConfig: TEXT, rootSshAuthorizedKeys: TEXT, extraArgs: [--, TEXT],
  env: [{name: A, value: TEXT}], podAnnotations: {a: TEXT}, service: {annotations: {a: TEXT}}, users: [{name: "123", uid: 2001, gecos: TEXT}]`, "TEXT", quoted)),
		`slurmKeyRef: {name: "1e3", key: "true"}`)
	equal(t, "objects", len(m.objects), 6)
	config, set := m.get("ConfigMap", "demo-login").Data, m.set("login")
	equal(t, "sshd's config", config["extra.conf"], text+"\n")
	equal(t, "root's keys", config["root_authorized_keys"], text+"\n")
	contains(t, config["users.json"], `"gecos": `+quoted, `"name": "123"`)
	hasArgs(t, set, text)
	equal(t, "the variable", set.container().Env[0].Value, text)
	equal(t, "the pod's annotation", set.Spec.Template.Metadata.Annotations["a"], text)
	equal(t, "the Service's", m.get("Service", "demo-login").Metadata.Annotations["a"], text)
	contains(t, set.field(t, "spec", "template", "spec", "volumes"), `secretName: "1e3"`, `key: "true"`)
}

// Helm drops the default of a key that is left blank.
func TestBlankIsEmpty(t *testing.T) {
	t.Parallel()
	equal(t, "the manifest", render(t, policed, filled, `
tolerations:
jail: {storageClassName: null, populate: {resources: null}}
loginsetDefaults: {users: null, podLabels: null, podAnnotations: null, env: null, service: {labels: null}, userLimits: {cpu: null}}
networkPolicy: {srunPortRange: null, peers: {dns: null, users: null}}`).text, render(t, policed, filled).text)
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	const clean = "ssh-ed25519 AAAA one\nssh-ed25519 BBBB two\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for _, saved := range []string{"\ufeff" + crlf, "\xff\xfe" + strings.Join(strings.Split(crlf, ""), "\x00") + "\x00"} {
		file := filepath.Join(t.TempDir(), "keys")
		check(t, os.WriteFile(file, []byte(saved), 0o600))
		m := renderWith(t, append(templateArgs("demo", chart), "--set-file", "loginsets.login.rootSshAuthorizedKeys="+file), least)
		equal(t, "root's keys", m.get("ConfigMap", "demo-login").Data["root_authorized_keys"], clean)
	}
}
