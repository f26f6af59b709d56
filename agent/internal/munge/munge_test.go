package munge

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"sagent/agent/internal/componenttest"
	"sagent/agent/status"
)

func TestJudgePing(t *testing.T) {
	for output, want := range map[string]string{
		"Slurmctld(primary) at a is DOWN\nSlurmctld(backup) at b is UP\n":   "ok: the controller at b answers",
		"Slurmctld(primary) at a is DOWN\nSlurmctld(backup) at b is DOWN\n": "unreachable: the controller at a, b does not answer",
		"scontrol: error: x\nscontrol: fatal: no config\n":                  "no-answer: scontrol ping got no answer: scontrol: fatal: no config",
		"": "no-answer: scontrol ping got no answer",
	} {
		if p := judgePing(output); string(p.Code)+": "+strings.TrimSpace(p.Message) != want {
			t.Errorf("%q: got %+v", output, p)
		}
	}
}

func FuzzJudgePing(f *testing.F) {
	f.Add("Slurmctld(primary) at a is DOWN\nSlurmctld(backup) at b is UP\n")
	f.Fuzz(func(t *testing.T, output string) {
		p := judgePing(output)
		if p.Message == "" || p.Code.Fault() == (p.Hint == "") || (!p.Code.Fault() && !strings.Contains(output, "UP")) {
			t.Errorf("got %+v", p)
		}
	})
}

func TestItIsUsableOnceMungedAnswers(t *testing.T) {
	w := New(componenttest.Deps(componenttest.Programs(t, "scontrol", "echo 'Slurmctld(primary) at a is UP'")), nil, true)
	w.socket = filepath.Join(t.TempDir(), "socket")
	componenttest.Start(t, w)
	componenttest.Await(t, w, `"state":"no-munge"`)
	if w.Probe(t.Context()) == nil {
		t.Error("it is ready without munged")
	}
	munged, err := net.Listen("unix", w.socket)
	componenttest.Check(t, err)
	defer munged.Close()
	<-w.Usable()
	if s := componenttest.Await(t, w, `"state":"ok"`); w.Probe(t.Context()) != nil || s.Reasons != nil || s.LastError.Code != status.NoMunge {
		t.Errorf("got %+v", s)
	}
}
