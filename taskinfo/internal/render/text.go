// Package render writes reports for people, in plain ASCII within 100 columns.
// It knows neither the system nor the rules.
package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"sagent/internal/cpuset"
	"sagent/internal/printable"
	"sagent/taskinfo/internal/binding"
	"sagent/taskinfo/internal/judge"
)

const width = 100

// page collects lines. Any of their text may come from a log or a variable.
type page struct{ strings.Builder }

func (p *page) line(text string) {
	p.WriteString(strings.TrimRight(printable.Line(text), " ") + "\n")
}

// gap leaves an empty line, except at the top.
func (p *page) gap() {
	if p.Len() > 0 {
		p.line("")
	}
}

// wrapped fills lines with words, and lines them up after first.
func (p *page) wrapped(first, rest string, words []string, separator string) {
	line, empty := first, true
	for _, word := range words {
		if !empty && len(line)+len(separator)+len(word) > width {
			p.line(line)
			line, empty = rest, true
		}
		if !empty {
			line += separator
		}
		line, empty = line+word, false
	}
	p.line(line)
}

// paragraph keeps what is in backquotes on one line, to be copied.
func (p *page) paragraph(first, text string) {
	var words []string
	for word := range strings.FieldsSeq(text) {
		if last := len(words) - 1; last >= 0 && len(words[last]) < width && strings.Count(words[last], "`")%2 == 1 {
			words[last] += " " + word
		} else {
			words = append(words, word)
		}
	}
	p.wrapped(first, strings.Repeat(" ", len(first)), words, " ")
}

func (p *page) table(indent string, rows [][]string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, printable.Line(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // into memory
	for line := range strings.Lines(text.String()) {
		p.line(indent + strings.TrimSuffix(line, "\n"))
	}
}

// findings names the step only when there are several.
func (p *page) findings(findings []binding.Finding, withStep bool) {
	const mostOfCode = 3
	seen := map[string]int{}
	for _, f := range findings {
		if seen[f.Code]++; seen[f.Code] > mostOfCode {
			continue
		}
		var where []string
		if withStep && f.Step != "" {
			where = append(where, "step "+f.Step)
		}
		if len(f.Ranks) > 0 {
			where = append(where, plural("rank", len(f.Ranks) > 1)+" "+cut(cpuset.Format(f.Ranks), 60))
		}
		if f.Nodes != "" {
			where = append(where, "on "+cut(f.Nodes, 60))
		}
		p.gap()
		p.paragraph(f.Severity+": ", strings.Join(append([]string{f.Code}, where...), ", "))
		p.paragraph("  ", f.Message)
		p.paragraph("  fix: ", f.Fix)
	}
	for _, code := range slices.Sorted(maps.Keys(seen)) {
		if more := seen[code] - mostOfCode; more > 0 {
			p.gap()
			p.line(fmt.Sprintf("There are %d more of %s; --json has them all.", more, code))
		}
	}
}

func plural(noun string, several bool) string {
	if several {
		return noun + "s"
	}
	return noun
}

// cut shortens a list at a comma. JSON has all of it.
func cut(list string, most int) string {
	if len(list) <= most {
		return list
	}
	if end := strings.LastIndexByte(list[:most-3], ','); end > 0 {
		return list[:end] + ",..."
	}
	return strings.ToValidUTF8(list[:most-3], "") + "..."
}

func dash(text string) string { return cmp.Or(text, "-") }

func number(value *int) string {
	if value == nil {
		return "-"
	}
	return strconv.Itoa(*value)
}

func limit(bytes *uint64) string {
	if bytes == nil {
		return "none"
	}
	return judge.Size(*bytes)
}
