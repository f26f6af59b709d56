package accounts

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Table is one colon-separated account file. Lines that are not changed are
// written back byte for byte.
type Table struct {
	lines   []string // each with its line end
	present bool
	changed bool
}

// ParseTable reads the content of a file that exists.
func ParseTable(content string) *Table {
	return &Table{lines: slices.Collect(strings.Lines(content)), present: true}
}

// Row is the fields of one entry. The first is its name.
type Row []string

// Field returns "" past the row's end.
func (r Row) Field(i int) string {
	if i >= len(r) {
		return ""
	}
	return r[i]
}

// ID returns a numeric field, or -1.
func (r Row) ID(i int) int {
	id, err := strconv.ParseUint(strings.TrimSpace(r.Field(i)), 10, 32)
	if err != nil {
		return -1
	}
	return int(id)
}

func parseRow(line string) Row {
	return strings.Split(strings.TrimRight(line, "\r\n"), ":")
}

// isCompat recognises NIS's + and - entries, which must stay last.
func isCompat(line string) bool { return strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") }

// Present reports whether the file exists.
func (t *Table) Present() bool { return t.present }

// Rows returns the entries, less comments and blank lines.
func (t *Table) Rows() (rows []Row) {
	for _, line := range t.lines {
		if row := parseRow(line); len(row) > 1 && !strings.HasPrefix(line, "#") && !isCompat(line) {
			rows = append(rows, row)
		}
	}
	return rows
}

// Find returns the entry of that name, or nil.
func (t *Table) Find(name string) Row {
	if i := t.index(name); i >= 0 {
		return parseRow(t.lines[i])
	}
	return nil
}

// FindID returns the first entry whose uid or gid is id, or nil.
func (t *Table) FindID(id int) Row {
	for _, row := range t.Rows() {
		if row.ID(IDField) == id {
			return row
		}
	}
	return nil
}

func (t *Table) index(name string) int {
	prefix := name + ":"
	return slices.IndexFunc(t.lines, func(line string) bool { return strings.HasPrefix(line, prefix) })
}

// Put replaces the entry of row's name, or adds it. An absent file stays absent.
func (t *Table) Put(row ...string) {
	if !t.present {
		return
	}
	t.changed = true
	line := strings.Join(row, ":") + "\n"
	if i := t.index(row[0]); i >= 0 {
		t.lines[i] = line
		return
	}
	at := slices.IndexFunc(t.lines, isCompat)
	if at < 0 {
		at = len(t.lines)
	}
	if at > 0 && !strings.HasSuffix(t.lines[at-1], "\n") {
		t.lines[at-1] += "\n"
	}
	t.lines = slices.Insert(t.lines, at, line)
}

// AddMember lists user in a group of the group or gshadow file, if it is there.
func (t *Table) AddMember(group, user string) {
	row := t.Find(group)
	members := strings.FieldsFunc(row.Field(membersField), func(r rune) bool { return r == ',' })
	if row != nil && !slices.Contains(members, user) {
		t.Put(row[0], row.Field(1), row.Field(2), strings.Join(append(members, user), ","))
	}
}

func (t *Table) String() string { return strings.Join(t.lines, "") }

// Entries yields each line that libc reads as an entry, with its number.
func (t *Table) Entries() iter.Seq2[int, Row] {
	return func(yield func(int, Row) bool) {
		for i, line := range t.lines {
			if strings.TrimSpace(line) != "" && line[0] != '#' && !isCompat(line) && !yield(i+1, strings.Split(strings.TrimSuffix(line, "\n"), ":")) {
				return
			}
		}
	}
}
