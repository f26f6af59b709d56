package fleet

import (
	"fmt"
	"unicode/utf8"

	"sagent/internal/printable"
)

// appendVisible adds a node's text, with all that could act on a terminal spelt out.
func appendVisible(to, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\r' && len(text) > 1 && text[1] == '\n': // ssh's own messages end so
		case printable.Acts(r) || (r == utf8.RuneError && size == 1):
			for _, b := range text[:size] {
				to = fmt.Appendf(to, `\x%02x`, b)
			}
		default:
			to = append(to, text[:size]...)
		}
		text = text[size:]
	}
	return to
}

// wholeRunes returns the length of text without a character that is cut short at its end.
func wholeRunes(text []byte) int {
	for back := 1; back < utf8.UTFMax && back <= len(text); back++ {
		if start := len(text) - back; utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}
	return len(text)
}
