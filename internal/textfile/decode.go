package textfile

import (
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Decode is Normalize for text that must end up as UTF-8. What is neither that
// nor UTF-16 is read as Windows-1252, in which spreadsheets save by default.
func Decode(data []byte) []byte {
	if data = Normalize(data); !utf8.Valid(data) {
		data, _ = charmap.Windows1252.NewDecoder().Bytes(data) // every byte has a meaning there
	}
	return data
}
