package team

import "strings"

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

func escapeFormula(text string) string {
	return eachCellStart(text, func(part string) string { return "'" + part })
}

func unescapeFormula(text string) string {
	return eachCellStart(text, func(part string) string { return strings.TrimPrefix(part, "'") })
}
