package accounts

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sagent/userctl/internal/sets"
)

// The fields of the files' entries.
const (
	PasswordField = 1
	IDField       = 2 // in passwd and group

	GIDField     = 3 // in passwd
	CommentField = 4
	HomeField    = 5
	ShellField   = 6

	ExpiryField = 7 // in shadow

	AdminsField  = 2 // in gshadow
	MembersField = 3 // in group and gshadow
)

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

// List returns a field that holds names between commas.
func (r Row) List(i int) []string {
	return strings.FieldsFunc(r.Field(i), func(c rune) bool { return c == ',' || c == ' ' })
}

// With returns a copy with one field changed.
func (r Row) With(i int, value string) Row {
	changed := make(Row, max(len(r), i+1))
	copy(changed, r)
	changed[i] = value
	return changed
}

func (r Row) line() string { return strings.Join(r, ":") + "\n" }

func parseRow(line string) Row { return strings.Split(strings.TrimRight(line, "\r\n"), ":") }

// isCompat recognises NIS's + and - entries, which must stay last.
func isCompat(line string) bool { return strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") }

func isEntry(line string) bool {
	return strings.TrimSpace(line) != "" && line[0] != '#' && !isCompat(line)
}

// Table is one colon-separated account file. Lines that are not changed are
// written back byte for byte. Each lookup and change takes constant time.
type Table struct {
	lines   []string // each with its line end; "" once deleted
	read    int      // how many of them came from the file
	byName  map[string][]int
	byID    map[int]string    // made on first use
	before  map[string]string // what each changed name had
	long    map[string]Row    // a large group is looked up once for each of its members
	present bool
}

// ParseTable reads the content of a file that exists.
func ParseTable(content string) *Table {
	t := &Table{lines: slices.Collect(strings.Lines(content)), before: map[string]string{}, long: map[string]Row{}, present: true}
	t.read, t.byName = len(t.lines), make(map[string][]int, len(t.lines))
	for i, line := range t.lines {
		if name, _, ok := strings.Cut(line, ":"); ok && isEntry(line) {
			t.byName[name] = append(t.byName[name], i)
		}
	}
	return t
}

// Present reports whether the file exists.
func (t *Table) Present() bool { return t.present }

// Entries yields each line that is meant as an entry, as it stands and with its number.
func (t *Table) Entries() iter.Seq2[int, Row] {
	return func(yield func(int, Row) bool) {
		for i, line := range t.lines {
			if isEntry(line) && !yield(i+1, strings.Split(strings.TrimSuffix(line, "\n"), ":")) {
				return
			}
		}
	}
}

// Rows yields the entries that have a name.
func (t *Table) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for _, line := range t.lines {
			if isEntry(line) && strings.Contains(line, ":") && !yield(parseRow(line)) {
				return
			}
		}
	}
}

// Find returns the first entry of that name, or nil. Change it only through With.
func (t *Table) Find(name string) Row {
	const longLine = 1 << 10
	at := t.byName[name]
	if len(at) == 0 {
		return nil
	} else if len(t.lines[at[0]]) < longLine {
		return parseRow(t.lines[at[0]])
	}
	if t.long[name] == nil {
		t.long[name] = parseRow(t.lines[at[0]])
	}
	return t.long[name]
}

// NameOf returns the first name whose uid or gid is id, or "".
func (t *Table) NameOf(id int) string {
	if t.byID == nil {
		t.byID = make(map[int]string, len(t.lines))
		for row := range t.Rows() {
			t.noteID(row)
		}
	}
	return t.byID[id]
}

func (t *Table) noteID(row Row) {
	if id := row.ID(IDField); t.byID != nil && id >= 0 && t.byID[id] == "" {
		t.byID[id] = row[0]
	}
}

// Put replaces the first entry of row's name, or adds it. An absent file stays absent.
func (t *Table) Put(row ...string) {
	_, others, _ := strings.Cut(t.text(row[0]), "\n")
	if !slices.Equal(row, t.Find(row[0])) {
		t.set(row[0], Row(row).line()+others)
	}
}

// Delete removes every entry of that name.
func (t *Table) Delete(name string) { t.set(name, "") }

// text returns all lines of a name. The subordinate id files may have several.
func (t *Table) text(name string) (text string) {
	for _, i := range t.byName[name] {
		text += strings.TrimSuffix(t.lines[i], "\n") + "\n"
	}
	return text
}

func (t *Table) set(name, text string) {
	old := t.text(name)
	if !t.present || old == text {
		return
	}
	if _, changed := t.before[name]; !changed {
		t.before[name] = old
	}
	if old != "" && parseRow(old).ID(IDField) != parseRow(text).ID(IDField) {
		t.byID = nil
	}
	delete(t.long, name)
	at, used := t.byName[name], 0
	for _, i := range at {
		t.lines[i] = ""
	}
	for line := range strings.Lines(text) {
		if used == len(at) {
			at, t.lines = append(at, len(t.lines)), append(t.lines, "")
		}
		t.lines[at[used]] = line
		t.noteID(parseRow(line))
		used++
	}
	t.byName[name] = at[:used]
}

// EditList adds and drops names in a list field of an entry, if the entry is there.
func (t *Table) EditList(name string, field int, add, drop []string) {
	var text strings.Builder
	for line := range strings.Lines(t.text(name)) { // MAX_MEMBERS_PER_GROUP splits a group over several
		row := parseRow(line)
		old := row.List(field)
		if list := slices.Concat(sets.Difference(old, drop), sets.Difference(add, old)); !slices.Equal(list, old) {
			line = row.With(field, strings.Join(list, ",")).line()
		}
		text.WriteString(line)
		add = nil
	}
	t.set(name, text.String())
}

// changedNames are in a fixed order.
func (t *Table) changedNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.before)), func(name string) bool { return t.before[name] == t.text(name) })
}

func (t *Table) String() string {
	compat := slices.IndexFunc(t.lines[:t.read], isCompat)
	if compat < 0 {
		compat = t.read
	}
	var out strings.Builder
	open := false // the line before lacks its end
	for _, line := range slices.Concat(t.lines[:compat], t.lines[t.read:], t.lines[compat:t.read]) {
		if line == "" {
			continue
		}
		if open {
			out.WriteByte('\n')
		}
		out.WriteString(line)
		open = !strings.HasSuffix(line, "\n")
	}
	return out.String()
}
