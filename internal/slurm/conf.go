package slurm

import (
	"iter"
	"strings"
	"unicode"
)

// ConfLine is a line of slurm.conf, gres.conf or cgroup.conf, without its comment.
type ConfLine string

// ConfLines joins a line that ends in a backslash to the next.
func ConfLines(text string) iter.Seq[ConfLine] {
	return func(yield func(ConfLine) bool) {
		var joined strings.Builder
		for line := range strings.SplitSeq(strings.TrimPrefix(text, "\ufeff")+"\n", "\n") {
			line, _, _ = strings.Cut(line, "#")
			line, continued := strings.CutSuffix(strings.TrimRight(line, " \t\r"), `\`)
			if joined.WriteString(line); continued {
				continue
			}
			if !yield(ConfLine(joined.String())) {
				return
			}
			joined.Reset()
		}
	}
}

// Include returns the file that an Include line names, or "".
func (l ConfLine) Include() string {
	if f := strings.Fields(string(l)); len(f) >= 2 && strings.EqualFold(f[0], "include") {
		return f[1]
	}
	return ""
}

// Values returns the line's values for a key in any letter case. A line may have several KEY=VALUE pairs.
func (l ConfLine) Values(key string) (all []string) {
	for rest := string(l); rest != ""; {
		var name, value string
		if name, value, rest = cutPair(rest); value != "" && strings.EqualFold(name, key) {
			all = append(all, value)
		}
	}
	return all
}

func cutPair(line string) (name, value, rest string) {
	name, rest, _ = strings.Cut(line, "=")
	name, rest = strings.TrimSpace(name), strings.TrimSpace(rest)
	if quoted, ok := strings.CutPrefix(rest, `"`); ok {
		value, rest, _ = strings.Cut(quoted, `"`)
		return name, value, rest
	}
	if end := strings.IndexFunc(rest, unicode.IsSpace); end >= 0 {
		return name, rest[:end], rest[end:]
	}
	return name, rest, ""
}
