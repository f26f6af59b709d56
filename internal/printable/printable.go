// Package printable makes text from elsewhere safe to show. It touches nothing.
package printable

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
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

// Acts is true for what a terminal does not just show: controls, and the marks that reorder text.
func Acts(r rune) bool {
	return (unicode.IsControl(r) && r != '\t' && r != '\n') || (r > 0x600 && unicode.Is(unicode.Bidi_Control, r))
}

// JSON escapes the characters that act on a terminal, and that encoding/json leaves as they are.
func JSON(text []byte) (escaped []byte) {
	for {
		at := bytes.IndexFunc(text, Acts)
		if at < 0 {
			return append(escaped, text...)
		}
		r, size := utf8.DecodeRune(text[at:])
		escaped, text = fmt.Appendf(append(escaped, text[:at]...), `\u%04x`, r), text[at+size:]
	}
}
