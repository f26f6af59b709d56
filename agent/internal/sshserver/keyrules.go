package sshserver

import (
	"encoding/json"
	"os"

	"sagent/internal/atomicfile"
	"sagent/internal/paths"
	"sagent/sshd"
)

// keyRulesFile tells the commands on accounts which keys sshd reads. A jail shows it too.
const keyRulesFile = "/run/sagent-sshd.json"

// publishKeyRules is best effort, since only warnings depend on it. Old rules would give wrong ones.
func publishKeyRules(rules sshd.KeyRules) {
	rules.PrivateGroups = paths.Exists("/etc/debian_version")
	text, _ := json.Marshal(rules) // it has only strings and booleans
	if atomicfile.Write(keyRulesFile, text, atomicfile.Options{Mode: 0o644, Volatile: true}) != nil {
		_ = os.Remove(keyRulesFile)
	}
}

// KeyRules reads what a running daemon has published.
func KeyRules() (rules sshd.KeyRules, ok bool) {
	text, err := os.ReadFile(keyRulesFile)
	ok = err == nil && json.Unmarshal(text, &rules) == nil
	return rules, ok
}
