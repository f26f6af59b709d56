// Package printable makes text from elsewhere safe to show. It touches nothing.
package printable

import (
	"strings"
	"unicode"
)

// Line keeps text on one line and out of a terminal's controls. In a task
// prolog a second line could be an order to Slurm.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		const nonJoiner, joiner = '\u200c', '\u200d' // some scripts spell names with these
		if unicode.IsGraphic(r) || r == nonJoiner || r == joiner {
			return r
		}
		return '?'
	}, text)
}
