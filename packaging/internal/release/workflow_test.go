package release

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type job struct {
	Needs, If       string
	ContinueOnError bool `yaml:"continue-on-error"`
	Concurrency     yaml.Node
	Permissions     map[string]string
	Steps           []struct {
		Run, If         string
		ContinueOnError bool `yaml:"continue-on-error"`
	}
}

type workflow struct {
	Concurrency yaml.Node
	Permissions map[string]string
	Jobs        map[string]job
}

var runsTests = regexp.MustCompile(`^make( [a-z-]+)* test( [a-z-]+)*$`)

// faults returns each promise that a release workflow breaks.
func faults(t *testing.T, text string) (found []string) {
	t.Helper()
	var w workflow
	if err := yaml.Unmarshal([]byte(text), &w); err != nil {
		t.Fatal(err)
	}
	note := func(broken bool, fault string) {
		if broken && !slices.Contains(found, fault) {
			found = append(found, fault)
		}
	}
	note(!w.Concurrency.IsZero(), "can be cancelled")
	note(w.Permissions["contents"] != "read" || len(w.Permissions) != 1 || w.Jobs["test"].Permissions != nil, "tests can write")
	tested := false
	for name, j := range w.Jobs {
		note(!j.Concurrency.IsZero(), "can be cancelled")
		note(j.If != "" || j.ContinueOnError, "goes on after a failure")
		note(name != "test" && j.Needs != "test" && w.Jobs[j.Needs].Needs != "test", "does not wait for the tests")
		for _, step := range j.Steps {
			note(step.If != "" || step.ContinueOnError, "goes on after a failure")
			note(strings.Contains(step.Run, "${{"), "pastes a value into a script")
			tested = tested || name == "test" && runsTests.MatchString(step.Run)
		}
	}
	note(!tested, "runs no tests")
	return found
}

func TestWorkflow(t *testing.T) {
	content, err := os.ReadFile("../../../.github/workflows/release.yml")
	if err != nil {
		t.Fatal(err)
	}
	text := string(content)
	if found := faults(t, text); found != nil || !strings.Contains(text, "run: make release ") {
		t.Fatalf("the workflow must run `make release`, and has these faults: %q", found)
	}
	for _, c := range []struct{ old, mistake, want string }{
		{"jobs:", "concurrency: {group: release, cancel-in-progress: false}\njobs:", "can be cancelled"},
		{"needs: test", "needs: test\n    concurrency: release", "can be cancelled"},
		{"needs: test", "", "does not wait for the tests"},
		{"needs: test", "needs: test\n    if: always()", "goes on after a failure"},
		{"test test-dist", "test test-dist || true", "runs no tests"},
		{"contents: read", "contents: write", "tests can write"},
		{"make release", "make release REGISTRY_PASSWORD=${{ github.token }}", "pastes a value into a script"},
	} {
		if found := faults(t, strings.Replace(text, c.old, c.mistake, 1)); !slices.Equal(found, []string{c.want}) {
			t.Errorf("with %q: found %q", c.mistake, found)
		}
	}
}
