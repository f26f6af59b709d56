package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheChartGetsTheRegistry(t *testing.T) {
	const values = "# A comment stays.\nimage:\n  registry: example.org/placeholder\n"
	name := filepath.Join(t.TempDir(), "values.yaml")
	for _, c := range []struct{ values, address, want string }{
		{values, "localhost:5000/team", strings.Replace(values, "example.org/placeholder", "localhost:5000/team", 1)},
		{values, "[::1]:5000", ""},
		{"image: {}", "localhost:5000", ""},
	} {
		if err := os.WriteFile(name, []byte(c.values), 0o644); err != nil {
			t.Fatal(err)
		}
		err := setRegistry(name, c.address)
		if got, _ := os.ReadFile(name); (err != nil) != (c.want == "") || (err == nil && string(got) != c.want) {
			t.Errorf("%s: got %q, %v", c.address, got, err)
		}
	}
}
