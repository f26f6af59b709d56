package versions

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/version"
)

const (
	chartFile  = "packaging/helm/sagent/Chart.yaml"
	valuesFile = "packaging/helm/sagent/values.yaml"
)

// statement is a line of a file. Its last V is the version.
type statement struct{ file, line string }

func (s statement) with(version string) string {
	at := strings.LastIndex(s.line, "V")
	return s.line[:at] + version + s.line[at+1:]
}

// statements has one for each kind of place.
var statements = []statement{
	{chartFile, "version: V"},
	{chartFile, `appVersion: "V"`},
	{valuesFile, "    tag: 'V' # pinned"},
	{"packaging/helm/sagent/templates/job.yaml", "image: example.com/jail:V"},
	{"packaging/nfpm.yaml", "version: V"},
	{"docs/chart.md", "  - name: sagent\n    version: V"},
	{"images/login.Dockerfile", "ARG VERSION=V"},
	{"images/jail.Dockerfile", `LABEL org.opencontainers.image.version="V"`},
	{"images/jail.Dockerfile", "COPY --from=example.com/sagent:V /opt /opt"},
	{"README.md", "helm install hpc oci://example.com/charts/sagent --version V"},
	{"README.md", "helm upgrade hpc oci://example.com/charts/sagent \\\n  --values mine.yaml --version=V"},
	{"docs/images.md", "Pull example.com/login:V."},
	{"docs/images.md", "image: {repository: example.com/login, tag: V}"},
	{"docs/install.md", "apt install ./sagent_V_amd64.deb"},
	{"docs/install.md", "dnf install ./sagent-V.x86_64.rpm"},
	{"docs/install.md", "tar -xzf sagent_V_linux_arm64.tar.gz"},
	{"docs/install.md", "helm install hpc sagent-V.tgz"},
	{"docs/install.md", "It prints `sagent V`."},
	{"docs/releasing.md", "git tag vV"},
}

// otherVersions belong to other programs.
const otherVersions = "Slurm 24.11.5 at 10.0.0.1, slurmd:25.05.1, and `helm install slurm oci://example.com/slurm --version 0.4.1`.\n"

// writeTree writes every statement, each with the version that versionOf gives it.
func writeTree(tb testing.TB, lineEnd string, versionOf func(statement int) string) string {
	tb.Helper()
	root, files := tb.TempDir(), map[string]string{"README.md": otherVersions, valuesFile: "tag: \"\"\n"}
	for i, s := range statements {
		files[s.file] += s.with(versionOf(i)) + "\n"
	}
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(strings.ReplaceAll(text, "\n", lineEnd)), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
	return root
}

func TestThisCheckoutAgrees(t *testing.T) {
	if err := Check("../../..", version.Version); err != nil {
		t.Error(err)
	}
}

func TestEachPlaceCanFail(t *testing.T) {
	for i, s := range statements {
		for _, other := range []string{"1.2.30", "1.2.3-rc.1"} {
			root := writeTree(t, "\r\n", func(n int) string { return map[bool]string{true: other, false: "1.2.3"}[n == i] })
			err := Check(root, "1.2.3")
			if found, _, _ := strings.Cut(fmt.Sprint(err), "\nhint: "); !strings.HasPrefix(found, s.file+":") || strings.Contains(found, "\n") ||
				!strings.HasSuffix(found, fmt.Sprintf("has version %q, not 1.2.3", other)) {
				t.Errorf("with %s in %q: got %v", other, s.line, err)
			}
		}
	}
}

func TestAChartWithoutAVersionFails(t *testing.T) {
	root := writeTree(t, "\n", func(int) string { return "1.2.3" })
	if err := os.WriteFile(filepath.Join(root, chartFile), []byte("version: 1.2.3\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Check(root, "1.2.3"); err == nil || !strings.Contains(err.Error(), "Chart.yaml states no version") {
		t.Errorf("got %v", err)
	}
}

func TestAVersionMustSuitEveryFormat(t *testing.T) {
	for _, bad := range []string{"", "v1.2.3", "1.2", "01.2.3", "1.2.3+build", "1.2.3-", "1.2.3-rc-1"} {
		if err := Check(t.TempDir(), bad); err == nil || !strings.Contains(err.Error(), "is no version") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func TestAVersionIsFoundWhole(t *testing.T) {
	var patterns []*regexp.Regexp
	for _, p := range places {
		patterns = append(patterns, regexp.MustCompile(p.pattern))
	}
	versions := rapid.StringMatching(`[1-9]\d?\.\d\.\d(-(rc|beta)(\.[1-9])?)?`)
	for seed := range 20 * len(statements) {
		stated := versions.Example(seed)
		line := statements[seed%len(statements)].with(stated)
		var found []string
		for _, pattern := range patterns {
			for _, d := range driftsIn(line, pattern, "0.0.0") {
				found = append(found, line[d.from:d.end])
			}
		}
		if !slices.Equal(slices.Compact(found), []string{stated}) {
			t.Fatalf("found %q in %s", found, line)
		}
	}
}

func TestSyncChangesOnlyVersions(t *testing.T) {
	root := writeTree(t, "\n", func(i int) string { return fmt.Sprintf("%d.0.0-rc.1", i) })
	right := writeTree(t, "\n", func(int) string { return "1.2.3" })
	if err := Sync(root, "1.2.3"); err != nil {
		t.Fatal(err)
	}
	for _, s := range statements {
		got, _ := os.ReadFile(filepath.Join(root, s.file))
		if want, err := os.ReadFile(filepath.Join(right, s.file)); err != nil || string(got) != string(want) {
			t.Fatalf("%s is\n%s\nwant\n%s%v", s.file, got, want, err)
		}
	}
}
