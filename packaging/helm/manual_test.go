//go:build helm

package helm

import (
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const manual = "../../docs/chart.md"

func TestManualsExamplesRender(t *testing.T) {
	t.Parallel()
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		switch {
		case strings.HasPrefix(example[1], "dependencies:"): // it is a parent's Chart.yaml
			renderWith(t, templateArgs("slurm", parentChart(t, example[1])), under("sagent", least)).get("StatefulSet", "slurm-login")
		case regexp.MustCompile(`(?m)^(slurmKeyRef|munge):`).MatchString(example[1]): // it is a whole file
			renderWith(t, templateArgs("slurm", chart), "image: {registry: registry.example.com/hpc}", example[1])
		default:
			renderWith(t, templateArgs("slurm", chart), least, example[1])
		}
	}
}

// A table's first column names values by their whole path, less the prefix that its header gives.
func TestEveryValueIsInTheManual(t *testing.T) {
	t.Parallel()
	documented := map[string]bool{}
	var prefixes []string
	for line := range strings.Lines(read(t, manual)) {
		cells := strings.Split(line, "|")
		if !strings.HasPrefix(line, "|") {
			prefixes = nil
			continue
		}
		var names []string
		for _, code := range regexp.MustCompile("`([^`]*)`").FindAllStringSubmatch(cells[1], -1) {
			names = append(names, code[1])
		}
		switch header := strings.TrimSpace(cells[1]); {
		case header == "value":
			prefixes = []string{""}
		case strings.HasPrefix(header, "under "):
			prefixes = strings.Fields(strings.Join(names, ". ") + ".")
		default:
			for _, prefix := range prefixes {
				for _, name := range names {
					documented[prefix+name] = true
				}
			}
		}
	}

	var values yaml.Node
	check(t, yaml.Unmarshal([]byte(read(t, chart+"/values.yaml")), &values))
	var walk func(prefix string, node *yaml.Node)
	walk = func(prefix string, node *yaml.Node) {
		for i := 0; i < len(node.Content); i += 2 {
			switch path, value := prefix+node.Content[i].Value, node.Content[i+1]; {
			case documented[path]:
				delete(documented, path)
			case value.Kind == yaml.MappingNode && len(value.Content) > 0:
				walk(path+".", value)
			default:
				t.Errorf("the manual lacks %s", path)
			}
		}
	}
	walk("", values.Content[0])
	equal(t, "what only the manual has", documented, map[string]bool{})
}
