package host

import (
	"os"
	"strings"
	"testing"
)

func TestSettingsSuitTheRelease(t *testing.T) {
	for version, want := range map[int]string{0: "Slice", 239: "Slice", 245: "Slice OOMPolicy", 247: "OOMPolicy", 262: "OOMPolicy"} {
		m := manager{version: version}
		u := m.newUnits()
		var got []string
		for _, s := range m.settings(program{stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}}, "alice", u) {
			if s.Name == "OOMPolicy" || (s.Name == "Slice" && s.Value.Value() == u.holder) {
				got = append(got, s.Name)
			}
		}
		if strings.Join(got, " ") != want || !strings.Contains(u.stopScript(), "kill "+u.holder) {
			t.Errorf("systemd %d gets %q, and its lifeline runs %s", version, got, u.stopScript())
		}
	}
}
