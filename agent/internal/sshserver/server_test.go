package sshserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/lifecycle"
	"sagent/sshd/keys"
)

func TestCheckNamesTheConfigAndTheCommandLine(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	s := New(lifecycle.Deps{}, Config{File: file, Args: []string{"-4"}}, nil, nil, nil, nil)
	if s.Prepare(&lifecycle.Plan{CheckOnly: true}) == nil {
		t.Error("a config that is missing passed")
	}
	plan := lifecycle.Plan{CheckOnly: true}
	componenttest.Check(t, os.WriteFile(file, []byte("Port 2222\n"), 0o644), plan.Prepare([]lifecycle.Component{s}))
	if got := fmt.Sprint(plan.Notes, plan.Commands); !strings.Contains(got, "sshd config: "+file) || !strings.HasSuffix(got, sshdCurrent+"/sshd_config -4]]") {
		t.Errorf("got %s", got)
	}
}

func TestABadConfigDegradesUntilItIsCorrected(t *testing.T) {
	s := New(componenttest.Deps(), Config{File: "/a"}, nil, nil, nil, nil)
	if err := s.Probe(t.Context()); fmt.Sprint(err) != "sshd is not running" {
		t.Errorf("got %v", err)
	}
	s.reportConfig(errors.New("refused"))
	if got := componenttest.Report(s); !slices.Equal(got.Reasons, []string{"refused"}) || got.LastError == nil || got.Settings.SSHDConfig != "/a" {
		t.Errorf("got %+v", got)
	}
	if s.reportConfig(nil); componenttest.Report(s).Reasons != nil {
		t.Error("the fault has stayed")
	}
}

func TestTheAdminsRevokedKeysOutlastTheirFile(t *testing.T) {
	file, g := filepath.Join(t.TempDir(), "revoked"), guard{root: "/", lastGood: map[string]revokedFile{}}
	pair, err := keys.Generate(keys.Ed25519, "")
	if componenttest.Check(t, err); !strings.Contains(fmt.Sprint(g.reread(file)), "refuses every key") {
		t.Error("a file that was never read revokes nothing")
	}
	componenttest.Check(t, os.WriteFile(file, []byte(pair.Public.String()+"\n"), 0o600), g.reread(file), os.Remove(file))
	if err := g.reread(file); !strings.Contains(fmt.Sprint(err), "its last content holds") || g.lastGood[file].data == nil {
		t.Errorf("got %v", err)
	}
}

func TestNetworks(t *testing.T) {
	for list, want := range map[string]string{"10.0.0.0/16, fd00::1": "[10.0.0.0/16 fd00::1/128]", "10.0.0.1/16": "bits set after the prefix", "a": "bad --internal-from"} {
		if got := fmt.Sprint(ParseNetworks([]string{list})); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", list, got)
		}
	}
}
