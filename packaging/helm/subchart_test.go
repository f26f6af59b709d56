//go:build helm

package helm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// parentChart makes a chart beside a copy of this one, and has Helm bring in its dependencies.
func parentChart(t *testing.T, dependencies string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "sagent"), os.DirFS(chart)))
	parent := filepath.Join(dir, "site")
	check(t, os.Mkdir(parent, 0o755))
	check(t, os.WriteFile(parent+"/Chart.yaml", []byte("apiVersion: v2\nname: site\nversion: 1.0.0\n"+dependencies), 0o600))
	_, err := helm(t, []string{"dependency", "update", parent})
	check(t, err)
	return parent
}

// under puts values below a key.
func under(key, values string) string {
	return key + ":\n  " + strings.ReplaceAll(values, "\n", "\n  ")
}

func TestAsASubchart(t *testing.T) {
	t.Parallel()
	args := templateArgs("demo", parentChart(t, `dependencies: [{name: sagent, version: ">0.0.0-0", repository: file://../sagent, condition: sagent.enabled}]`))
	for _, values := range []string{least, leastMUNGE, everything(t)} {
		inside := renderWith(t, args, under("sagent", values), "{sagent: {enabled: true}, global: {site: north}}")
		alone := renderWith(t, templateArgs("demo", chart), values)
		equal(t, "the manifest", strings.ReplaceAll(inside.text, "# Source: site/charts/", "# Source: "), alone.text)
	}
	equal(t, "objects while it is disabled", len(renderWith(t, args, "sagent: {enabled: false}").objects), 0)
}
