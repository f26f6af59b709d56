package agent

import (
	"reflect"
	"strings"
	"testing"
)

func TestReadComplaints(t *testing.T) {
	var run userRun
	run.readComplaints(strings.NewReader("Warning: odd.\n/team: line 2: bad\nsagent: 1 problem\nhint: mend it\n"), "/team")
	if want := (userRun{"1 problem", "mend it", []string{"line 2: bad"}, []string{"odd"}}); !reflect.DeepEqual(run, want) {
		t.Errorf("got %+v", run)
	}
}

func FuzzReadComplaints(f *testing.F) {
	f.Add(strings.Repeat("Warning: odd.\n/team: bad\n", 2*maxShown) + "sagent: no\n")
	f.Fuzz(func(t *testing.T, output string) {
		var run userRun
		run.readComplaints(strings.NewReader(output), "/team")
		if max(len(run.problems), len(run.warnings)) > maxShown || !strings.Contains(output, run.failure) {
			t.Errorf("got %+v", run)
		}
	})
}
