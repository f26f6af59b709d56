package accounts

import (
	"slices"

	"sagent/userctl/internal/sets"
)

// Edit is a change to the lines of one name. A journal holds edits and not
// whole files, so that replaying it keeps what others have written since.
type Edit struct {
	File string `json:"file"`
	// These are bytes, since an account file need not be UTF-8.
	Name   []byte `json:"name"`
	Before []byte `json:"before,omitempty"`
	After  []byte `json:"after,omitempty"`
}

// Edits returns all changes to the tables.
func (f *Files) Edits() (edits []Edit) {
	for _, s := range f.stored {
		names := s.table.changedNames()
		// Replayed entries get the order that they have here.
		slices.SortStableFunc(names, func(a, b string) int { return s.table.position(a) - s.table.position(b) })
		for _, name := range names {
			edits = append(edits, Edit{s.kind, []byte(name), []byte(s.table.before[name]), []byte(s.table.text(name))})
		}
	}
	return edits
}

func (t *Table) position(name string) int {
	if at := t.byName[name]; len(at) > 0 {
		return at[0]
	}
	return -1
}

func (f *Files) table(kind string) *Table {
	for _, s := range f.stored {
		if s.kind == kind {
			return s.table
		}
	}
	return &Table{}
}

// StillFree reports whether the names and ids that the edits add are still theirs to take.
func (f *Files) StillFree(edits []Edit) bool {
	return !slices.ContainsFunc(edits, func(e Edit) bool {
		if (e.File != "passwd" && e.File != "group") || len(e.Before) > 0 {
			return false
		}
		table, id := f.table(e.File), parseRow(string(e.After)).ID(IDField)
		if row := table.Find(string(e.Name)); row != nil {
			return row.ID(IDField) != id
		}
		return table.NameOf(id) != ""
	})
}

// Replay makes the edits that are not yet made. An entry that somebody else
// has changed since stays theirs, except that a group still gains and loses
// the edit's members, and a new password does not undo a lock.
func (f *Files) Replay(edits []Edit) {
	for _, e := range edits {
		table, name := f.table(e.File), string(e.Name)
		if table.text(name) == string(e.Before) {
			table.set(name, string(e.After))
		} else if e.File == "group" || e.File == "gshadow" {
			before, after := parseRow(string(e.Before)).List(MembersField), parseRow(string(e.After)).List(MembersField)
			table.EditList(name, MembersField, sets.Difference(after, before), sets.Difference(before, after))
		} else if row := table.Find(name); e.File == "shadow" && row != nil && len(e.Before) > 0 && len(e.After) > 0 {
			if before := parseRow(string(e.Before)).Field(ExpiryField); row.Field(ExpiryField) == before {
				table.Put(row.With(ExpiryField, parseRow(string(e.After)).Field(ExpiryField))...)
			}
		}
	}
}

// Revert takes back the edits that are made. What belongs to a user who has
// been created by other means stays.
func (f *Files) Revert(edits []Edit) {
	for _, e := range edits { // passwd's are first
		if e.File == "passwd" || len(e.Before) > 0 || f.Passwd.Find(string(e.Name)) == nil {
			f.Replay([]Edit{{e.File, e.Name, e.After, e.Before}})
		}
	}
}
