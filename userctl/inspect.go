package userctl

import (
	"fmt"
	"strings"

	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/journal"
)

// Flaw is something wrong with the account files. It never quotes a password hash.
type Flaw struct {
	// File is a path below the root, such as /etc/passwd.
	File string
	// Line is 0 when no one line is to blame.
	Line         int
	Message, Fix string
}

// Inspect looks for malformed lines, doubled names and ids, missing shadow
// entries and an unfinished change. It writes nothing and takes no lock. A
// caller who may not read the shadow files gets the flaws of the others.
func Inspect(root string) ([]Flaw, error) {
	s, err := Manager{Root: root}.readSnapshot()
	if err != nil {
		return nil, err
	}
	defer s.close()
	var flaws []Flaw
	if journal.Unfinished(s.root) {
		flaws = append(flaws, Flaw{"/etc/passwd", 0, "a change to the accounts is unfinished", "run `sagent user recover`"})
	}
	files := s.files
	for _, l := range []layout{
		{"/etc/passwd", files.Passwd, 7, []int{accounts.IDField, accounts.GIDField}, "uid", files.Shadow, "pwck"},
		{"/etc/shadow", files.Shadow, 9, nil, "", nil, "pwck"},
		{"/etc/group", files.Group, 4, []int{accounts.IDField}, "gid", files.GShadow, "grpck"},
		{"/etc/gshadow", files.GShadow, 4, nil, "", nil, "grpck"},
	} {
		flaws = append(flaws, l.flaws()...)
	}
	return flaws, nil
}

// layout is what the lines of one account file must look like.
type layout struct {
	file    string
	table   *accounts.Table
	fields  int
	numbers []int
	idName  string          // "" in a file without ids
	shadow  *accounts.Table // nil for a shadow file itself
	checker string
}

func (l layout) flaws() (all []Flaw) {
	names, ids := map[string]int{}, map[int]string{}
	for line, row := range l.table.Entries() {
		note := func(fix, format string, args ...any) {
			all = append(all, Flaw{l.file, line, fmt.Sprintf(format, args...), fix})
		}
		fix := "correct the line, or run " + l.checker
		if why := l.malformed(row); why != "" {
			note(fix, "the line %s", why)
			continue
		}
		name, id := row[0], row.ID(accounts.IDField)
		if first, ok := names[name]; ok {
			note(fix, "%q is also on line %d", name, first)
			continue
		}
		names[name] = line
		if other, ok := ids[id]; ok && l.idName != "" {
			note("give one of them another "+l.idName, "%q has the %s %d of %q", name, l.idName, id, other)
		} else {
			ids[id] = name
		}
		if l.shadow != nil && l.shadow.Present() && row[1] == "x" && l.shadow.Find(name) == nil {
			note("run "+l.checker+", which adds it", "%q has no shadow entry", name)
		}
	}
	return all
}

func (l layout) malformed(row accounts.Row) string {
	switch {
	case len(row) != l.fields:
		return fmt.Sprintf("has %d fields, not %d", len(row), l.fields)
	case row[0] == "" || strings.ContainsAny(row[0], " \t\ufeff"):
		return "does not start with a name"
	case strings.HasSuffix(row[len(row)-1], "\r"):
		return "has a Windows line end"
	}
	for _, field := range l.numbers {
		if row.ID(field) < 0 {
			return fmt.Sprintf("has no number in field %d", field+1)
		}
	}
	return ""
}
