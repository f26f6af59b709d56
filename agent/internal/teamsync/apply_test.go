package teamsync

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"sagent/agent/internal/fallback"
	"sagent/userctl"
)

// applyInNewPod returns what the daemon makes of its child's report, and the pod's passwd.
func applyInNewPod(t *testing.T, u Settings, text string) (runReport, string) {
	t.Helper()
	root := t.TempDir()
	err := errors.Join(os.Mkdir(root+"/etc", 0o755), os.WriteFile(u.File, []byte(text), 0o600))
	for _, name := range []string{"passwd", "shadow", "group"} {
		err = errors.Join(err, os.WriteFile(root+"/etc/"+name, nil, 0o644))
	}
	sent, encodeErr := json.Marshal(applyFile(t.Context(), userctl.Manager{Root: root}, u))
	passwd, readErr := os.ReadFile(root + "/etc/passwd")
	if err := errors.Join(err, encodeErr, readErr); err != nil {
		t.Fatal(err)
	}
	var names []string
	for line := range strings.Lines(string(passwd)) {
		name, _, _ := strings.Cut(line, ":")
		names = append(names, name)
	}
	var report runReport
	if err := json.Unmarshal(sent, &report); err != nil {
		t.Fatal(err)
	}
	return report.printable(), strings.Join(names, " ")
}

func TestTheFallbackFollowsWhatWasApplied(t *testing.T) {
	dir := t.TempDir()
	u := Settings{File: filepath.Join(dir, "team"), Fallback: filepath.Join(dir, "kept", "team"), Prune: true}
	// Earlier releases kept the file itself.
	if err := fallback.Keep(u.Fallback, []byte("name;home\na;/nonexistent\nb;/nonexistent\nc;/nonexistent\n")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ text, users, says string }{
		{"", "a b c", "it is empty"},
		{"name,home\na,/nonexistent\nb,b\n", "a b", "1 problem, so only the rest of it was applied"},
		{"users:\n", "a b", "1 problem, so none of it was applied"},
		{"users: [", "a b", "restored from the last good team file"},
		{"users: []", "", ""},
		{"users: [", "", "not valid YAML"},
	} {
		report, users := applyInNewPod(t, u, c.text)
		if users != c.users || !strings.Contains(fmt.Sprint(report), c.says) || (report.Failure.Message == "") != (c.says == "") {
			t.Errorf("%q: got the users %q and %+v", c.text, users, report)
		}
	}
}

func TestAFallbackThatOthersCouldWriteIsNotUsed(t *testing.T) {
	dir := t.TempDir()
	u := Settings{File: filepath.Join(dir, "team"), Fallback: filepath.Join(dir, "kept")}
	applyInNewPod(t, u, "- {name: a, home: /nonexistent}")
	if err := os.Chmod(u.Fallback, 0o666); err != nil {
		t.Fatal(err)
	}
	if report, users := applyInNewPod(t, u, "["); users != "" || !strings.Contains(fmt.Sprint(report.Warnings), "is not a plain file of root's") {
		t.Errorf("got the users %q and %+v", users, report)
	}
}

func TestAFallbackInAnotherEncodingIsMigrated(t *testing.T) {
	const kept = "name;gecos;home\na;Zoë;/nonexistent\n"
	for _, stored := range []encoding.Encoding{charmap.Windows1252, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)} {
		dir := t.TempDir()
		u := Settings{File: filepath.Join(dir, "team"), Fallback: filepath.Join(dir, "kept")}
		text, err := stored.NewEncoder().Bytes([]byte(kept))
		if err = errors.Join(err, fallback.Keep(u.Fallback, text)); err != nil {
			t.Fatal(err)
		}
		_, users := applyInNewPod(t, u, "users: [")
		if now, _ := os.ReadFile(u.Fallback); users != "a" || !strings.Contains(string(now), "Zoë") {
			t.Errorf("%v gave the users %q, and is now %q", stored, users, now)
		}
	}
}
