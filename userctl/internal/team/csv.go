package team

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sagent/internal/hint"
)

// The header is looked for this far down, below titles and export details.
const maxTitleLines, maxHeaderSize = 50, 64 << 10

// leftOut is a cell that leaves its field out, as in YAML. An empty one would empty a list.
const leftOut = "null"

// severalLabels make a row a header, wherever it stands.
const severalLabels = 2

func knownLabels(row []string) []string {
	return slices.DeleteFunc(slices.Clone(row), func(label string) bool { return fieldOf(label, columns()) == "" })
}

func columns() []field { return append(memberFields(), groupIDsField) }

// header is the row that names the columns.
type header struct {
	line, end int // its number, and the offset after it
	separator rune
	labels    []string
}

func newCSVReader(text string, separator rune) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(text))
	// With tabs, trimming would swallow empty cells.
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

// findHeader takes the first row with several known labels, of which one must be
// the name's, or else the first with the most. A title may have one.
func findHeader(text string) (best header, ok bool) {
	most, number, end := 0, 0, 0
	for line := range strings.Lines(text) {
		if number, end = number+1, end+len(line); number > maxTitleLines || len(line) > maxHeaderSize {
			break
		}
		for _, separator := range ",;\t|" {
			labels, _ := newCSVReader(line, separator).Read() // a title need not be valid CSV
			known := knownLabels(labels)
			named := slices.ContainsFunc(labels, func(label string) bool { return likelyField(label, []field{nameField}) != "" })
			if score := 2*len(known) + 1; named && score > most && (len(known) > 0 || !ok) {
				best, most, ok = header{number, end, separator, labels}, score, true
			}
		}
		if most >= 2*severalLabels {
			break
		}
	}
	return best, ok
}

func (r *reader) readCSV(text string) error {
	h, ok := findHeader(text)
	if !ok {
		r.refuse(1, "no row has a column called name", "start with a header, such as name,uid,groups,ssh_keys")
		return nil
	}
	fields := r.readHeader(h)
	if !slices.Contains(fields, nameField) {
		return nil
	}
	// Counting is far cheaper than checking keys.
	if countRows(newCSVReader(text[h.end:], h.separator)) > MaxMembers {
		return errTooMany()
	}
	rows := newCSVReader(text[h.end:], h.separator)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			r.refuseTotal()
			return nil
		} else if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			r.ok(h.line+syntax.StartLine, hint.With(syntax.Err, `put the whole cell in quotes, and write a quote inside it as ""`))
			continue
		}
		if isBlank(row) || slices.EqualFunc(row, h.labels, sameLabel) { // sheets were joined
			continue
		}
		lineOf := func(i int) int {
			line, _ := rows.FieldPos(i)
			return h.line + line
		}
		if slices.ContainsFunc(row, func(text string) bool { return sameLabel(text, string(nameField)) }) && len(knownLabels(row)) >= severalLabels {
			r.refuse(lineOf(0), "a second header starts here, with other columns", "put all users under one header")
			return nil
		}
		if err := r.add(lineOf(0), r.cellsOf(row, h, fields, lineOf)); err != nil {
			return err
		}
	}
}

// sameLabel passes over the byte order mark of a file that was appended.
func sameLabel(a, b string) bool {
	return strings.EqualFold(strings.Trim(a, "\ufeff "), strings.Trim(b, "\ufeff "))
}

func countRows(rows *csv.Reader) (n int) {
	rows.ReuseRecord = true
	for n <= MaxMembers {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil || !isBlank(row) {
			n++
		}
	}
	return n
}

// isBlank takes in rows of dashes and comments. No user's name starts like either.
func isBlank(row []string) bool {
	return strings.HasPrefix(row[0], "#") && strings.TrimSpace(strings.Join(row[1:], "")) == "" ||
		!slices.ContainsFunc(row, func(text string) bool { return strings.Trim(clean(text), "-") != "" })
}

// readHeader returns "" for each column that is not read. Sheets have columns
// of their own, but one that looks like a slip would silently grant nothing.
func (r *reader) readHeader(h header) []field {
	fields := make([]field, len(h.labels))
	for i, label := range h.labels {
		if f := fieldOf(label, columns()); f != "" && slices.Contains(fields, f) {
			r.ok(h.line, doubledField(f))
		} else {
			fields[i] = f
		}
	}
	missing := slices.DeleteFunc(columns(), func(f field) bool { return slices.Contains(fields, f) })
	for _, label := range h.labels {
		switch label = clean(label); {
		case label == "" || fieldOf(label, columns()) != "":
		case likelyField(label, missing) != "":
			r.ok(h.line, unknownField(label, missing))
		case slices.Contains([]string{"username", "login", "loginname"}, squeeze(label)):
			r.refuse(h.line, fmt.Sprintf("both name and %q look like the login name", label), "call the column of login names name, and that of full names gecos")
		default:
			r.file.Warnings = append(r.file.Warnings, fmt.Sprintf("the column %.40q is not a field, and is ignored", label))
		}
	}
	return fields
}

func (r *reader) cellsOf(row []string, h header, fields []field, lineOf func(int) int) (cells []cell) {
	for i, text := range row {
		switch {
		case i < len(fields) && fields[i] != "" && fields[i] != nameField && (text == leftOut || text == "NULL"):
		case i < len(fields) && fields[i] != "":
			cells = append(cells, cell{fields[i], lineOf(i), []value{{unguard(text), lineOf(i)}}})
		case (i >= len(fields) || clean(h.labels[i]) == "") && clean(text) != "" && i > slices.Index(fields, nameField):
			r.refuse(lineOf(i), fmt.Sprintf("cell %d of the row has no column", i+1), fmt.Sprintf("put a cell that has a %q in it in quotes", h.separator))
			return cells
		}
	}
	return cells
}

// refuseTotal keeps a spreadsheet's last row from becoming an account.
func (r *reader) refuseTotal() {
	if n := len(r.file.Members); n > 1 && slices.Contains([]string{"Total", "TOTAL", "Totals", "Sum", "SUM"}, r.file.Members[n-1].Name) {
		r.refuse(r.file.Members[n-1].Line, "the last row is a total, not a user", "delete that row")
	}
}

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe
// comes first. Depending on its language, it also starts one after a semicolon.
func startsFormula(text string) bool {
	text = strings.TrimLeft(text, "' ")
	return text != "" && strings.ContainsAny(text[:1], "=+-@\t\r")
}

func eachCellStart(text string, change func(string) string) string {
	var out strings.Builder
	for text != "" {
		end := strings.IndexAny(text, ";\n") + 1
		if end == 0 {
			end = len(text)
		}
		if part := text[:end]; startsFormula(part) {
			out.WriteString(change(part))
		} else {
			out.WriteString(part)
		}
		text = text[end:]
	}
	return out.String()
}

func guard(text string) string {
	return eachCellStart(text, func(part string) string { return "'" + part })
}

func unguard(text string) string {
	return eachCellStart(text, func(part string) string { return strings.TrimPrefix(part, "'") })
}
