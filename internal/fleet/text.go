package fleet

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// acts is true for what a terminal does not just show: controls, and the marks that reorder text.
func acts(r rune) bool {
	return (unicode.IsControl(r) && r != '\t' && r != '\n') || (r > 0x600 && unicode.Is(unicode.Bidi_Control, r))
}

// appendVisible adds a node's text, with all that could act on a terminal spelt out.
func appendVisible(to, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\r' && len(text) > 1 && text[1] == '\n': // ssh's own messages end so
		case acts(r) || (r == utf8.RuneError && size == 1):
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

func visible(text string) string { return string(appendVisible(nil, []byte(text))) }

// wholeRunes returns the length of text without a character that is cut short at its end.
func wholeRunes(text []byte) int {
	for back := 1; back < utf8.UTFMax && back <= len(text); back++ {
		if start := len(text) - back; utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}
	return len(text)
}
