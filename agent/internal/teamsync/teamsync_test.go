package teamsync

import (
	"context"
	"os"
	"strings"
	"testing"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/helper"
	"sagent/agent/internal/lifecycle"
	"sagent/internal/passwd"
	"sagent/userctl"
)

func TestMain(m *testing.M) { componenttest.Main(m, map[string]helper.Func{Helper: helper.Decode(Do)}) }

func TestTheAccountsFollowTheFile(t *testing.T) {
	root := t.TempDir()
	file := root + "/team.yaml"
	componenttest.Check(t, os.Mkdir(root+"/etc", 0o755), os.WriteFile(file, []byte("- {name: a, home: /nonexistent}\n"), 0o600))
	for _, name := range []string{"passwd", "shadow", "group"} {
		componenttest.Check(t, os.WriteFile(root+"/etc/"+name, nil, 0o644))
	}
	w := New(componenttest.Deps(), Settings{File: file, Source: "test"}, root, userctl.Pod{}, func(context.Context) {})
	componenttest.Start(t, w)
	componenttest.Await(t, w, `"state":"applied"`)

	componenttest.Check(t, os.WriteFile(file, []byte("- {name: \"x\\e[2J\"}\n- {name: b, home: /nonexistent}\n"), 0o600))
	s := componenttest.Await(t, w, `"state":"failed"`)
	users, err := passwd.Read(root)
	if err != nil || len(users) != 2 || len(s.Reasons) != 1 || len(s.Users.Problems) != 1 || strings.Contains(s.Users.Problems[0], "\x1b") {
		t.Errorf("got %v, %v and %+v", users, err, s.Users)
	}
	if w.Prepare(&lifecycle.Plan{}) != nil || w.Prepare(&lifecycle.Plan{CheckOnly: true}) == nil {
		t.Error("only --check may refuse a bad file")
	}
}
