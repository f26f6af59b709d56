package keys

import (
	"os"
	"strings"
	"testing"

	"sagent/internal/hint"
)

func TestOptionsAreJudgedAsSSHDDoes(t *testing.T) {
	const service = `doubt permitopen="db:postgresql"` // a real sshd's verdict depends on its image
	for line := range strings.Lines(string(must(os.ReadFile("testdata/options.txt"))) + service) {
		verdict, options, _ := strings.Cut(strings.TrimSpace(line), " ")
		if verdict == "#" {
			continue
		}
		entry := options + " " + small.Public.String()
		if _, err := Parse([]byte(entry)); (err == nil) != (verdict == "in" || verdict == "meant") {
			t.Errorf("%s is %s, and Parse says %v", options, verdict, err)
		}
		if _, usable := Stored(entry); usable != (verdict != "out") {
			t.Errorf("%s is %s, and Stored says %t", options, verdict, usable)
		}
	}
}

func TestABadValueGetsItsOwnHint(t *testing.T) {
	for options, want := range map[string]string{
		`from="192.0.2.7/24"`:       "write 192.0.2.0/24 for the network, or 192.0.2.7 for the one host",
		`expiry-time="2099-01-01"`:  "YYYYMMDD",
		`environment="A B=hunter2"`: "NAME=value",
	} {
		_, err := Parse([]byte(options + " " + small.Public.String()))
		if !strings.Contains(hint.Of(err), want) || strings.Contains(err.Error()+hint.Of(err), "hunter2") {
			t.Errorf("%s: got %v; %s", options, err, hint.Of(err))
		}
	}
}
