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

// leftOut is a cell that leaves its field out, as in YAML. An empty one would empty a list.
const leftOut = "null"

func newCSVReader(text string, separator rune) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(text))
	// With tabs, trimming would swallow empty cells.
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

func (r *reader) readCSV(text string) error {
	h, ok := findHeader(text)
	if !ok {
		r.refuse(1, "no row has a column called name", "start with a header, such as name,uid,groups,ssh_keys")
		return nil
	}
	fields := r.readHeader(h)
	name := slices.Index(fields, nameField)
	if name < 0 {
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
		if h.isAnother(row, name) {
			r.refuse(lineOf(0), "a second header starts here, with other columns", "put all users under one header")
			return nil
		}
		if err := r.add(lineOf(0), r.cellsOf(row, h, fields, lineOf)); err != nil {
			return err
		}
	}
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
