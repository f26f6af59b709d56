package jailmount

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/passwd"
	"sagent/internal/textfile"
)

// checkPasswd fails while something may be writing the jail's /etc/passwd in
// place. Replacing it to add a name would lose every line that is still to come.
func checkPasswd(jail, name string) error {
	var texts [2]string
	for i, file := range []string{"passwd", "shadow"} {
		text, err := passwd.ReadFile(jail, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return hint.With(fmt.Errorf("cannot read the jail's /etc/%s: %w", file, err), checkJailAccounts)
		}
		texts[i] = string(textfile.Normalize([]byte(text)))
	}
	if sign := halfWritten(texts[0], texts[1], name); sign != "" {
		return hint.With(fmt.Errorf("the jail's /etc/passwd %s, so the daemon leaves it alone", sign),
			"if nothing is writing it, restore it, as from /etc/passwd-, or fix it with pwck")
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

func accountNames(file string) (names []string) {
	for _, fields := range passwd.Fields(file) {
		names = append(names, fields[0])
	}
	return names
}
