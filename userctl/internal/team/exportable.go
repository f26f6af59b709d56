package team

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"sagent/internal/printable"
	"sagent/sshd/keys"
	"sagent/userctl/internal/accounts"
)

// Exportable returns the file without what Parse would refuse or change, or a
// terminal would act on. Account files can hold more than a team file can.
func (f File) Exportable() (_ File, warnings []string) {
	members, uids, names := f.Members, map[int]string{}, map[string]bool{}
	f.Members = nil
	for _, m := range members {
		warn := func(text string) { warnings = append(warnings, fmt.Sprintf("%.40q %s", m.Name, text)) }
		switch {
		case accounts.CheckName("user", m.Name) != nil || !isPlain(m.Name) || names[m.Name]:
			warn("is left out, since a team file cannot hold that name")
			continue
		case uids[*m.UID] != "":
			warn("is left out, since " + uids[*m.UID] + " has the same uid")
			continue
		case accounts.CheckNew("user", m.Name, false) != nil:
			warn("has an unusual name, so apply needs --allow-bad-names to create the user")
		}
		if dropped := m.dropOddFields(); dropped != nil {
			warn("is written without " + strings.Join(dropped, " and ") + ", which a team file cannot hold")
		}
		f.Members, uids[*m.UID], names[m.Name] = append(f.Members, m), m.Name, true
	}
	return f, warnings
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return printable.Acts(c) || c == utf8.RuneError })
}

// IsGroupName reports whether a team file can name the group.
func IsGroupName(name string) bool {
	return accounts.CheckName("group", name) == nil && isPlain(name) && !strings.ContainsAny(name, ";|=")
}

// dropOddFields leaves each as one that apply does not change, and returns their names.
func (m *Member) dropOddFields() (dropped []string) {
	isOdd := func(f field, odd bool) bool {
		if odd {
			dropped = append(dropped, string(f))
		}
		return odd
	}
	if m.Gecos != nil && isOdd(gecosField, accounts.CheckText("", *m.Gecos) != nil || !isPlain(*m.Gecos)) {
		m.Gecos = nil
	}
	if isOdd(shellField, accounts.CheckPath("", m.Shell) != nil || !isPlain(m.Shell)) {
		m.Shell = ""
	}
	if isOdd(homeField, accounts.CheckPath("", m.Home) != nil || !isPlain(m.Home)) {
		m.Home = ""
	}
	if isOdd(groupsField, len(list(m.Groups)) > maxListed || slices.ContainsFunc(list(m.Groups), func(name string) bool { return !IsGroupName(name) })) {
		m.Groups = nil
	}
	if m.Keys == nil {
		return dropped
	}
	var text strings.Builder
	for _, key := range *m.Keys {
		text.WriteString(key.String() + "\n")
	}
	// This also takes control characters out of comments.
	plain, err := keys.Parse([]byte(strings.ToValidUTF8(strings.ReplaceAll(text.String(), string(utf8.RuneError), "?"), "?")))
	if m.Keys = &plain; isOdd(keysField, err != nil || len(plain) > maxListed) {
		m.Keys = nil
	}
	return dropped
}
