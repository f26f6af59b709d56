package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/internal/hint"
	"sagent/internal/textfile"
)

const maxAccountFile = 256 << 20

// checkPasswd fails while something may be writing the jail's /etc/passwd in
// place. Replacing it to add a name would lose every line that is still to come.
func checkPasswd(name string) error {
	var texts [2][]byte
	for i, file := range []string{"/etc/passwd", "/etc/shadow"} {
		path, err := securejoin.SecureJoin(jailRoot, file)
		if err == nil {
			texts[i], err = textfile.ReadFile(path, maxAccountFile)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return hint.With(fmt.Errorf("cannot read the jail's %s: %w", file, err), checkJailAccounts)
		}
	}
	if sign := halfWritten(string(textfile.Normalize(texts[0])), string(textfile.Normalize(texts[1])), name); sign != "" {
		return hint.With(fmt.Errorf("the jail's /etc/passwd %s, so the daemon leaves it alone", sign),
			"if nothing is writing it, restore it, as from /etc/passwd-, or mend it with pwck")
	}
	return nil
}

// halfWritten returns what shows that passwd lacks more than name, or "". The
// writer may be on another node, so only the content can tell. shadow's tools
// remove an account from both files, whereas a redirection leaves shadow whole.
func halfWritten(passwd, shadow, name string) string {
	present := map[string]bool{}
	for _, account := range accountNames(passwd) {
		present[account] = true
	}
	if !present["root"] {
		return "has no root"
	}
	if last := passwd[strings.LastIndexByte(passwd, '\n')+1:]; strings.TrimSpace(last) != "" && last[0] != '#' && strings.Count(last, ":") < 6 {
		return "ends inside a line"
	}
	lost := slices.DeleteFunc(accountNames(shadow), func(account string) bool { return present[account] })
	if other := slices.IndexFunc(lost, func(account string) bool { return account != name }); other >= 0 && slices.Contains(lost, name) {
		return fmt.Sprintf("lacks %.40q too, whom /etc/shadow has", lost[other])
	}
	return ""
}

// accountNames leaves out comments, and the lines that refer to NIS.
func accountNames(file string) (names []string) {
	for line := range strings.Lines(file) {
		if name, _, ok := strings.Cut(line, ":"); ok && name != "" && !strings.ContainsAny(name[:1], "#+-") {
			names = append(names, name)
		}
	}
	return names
}
