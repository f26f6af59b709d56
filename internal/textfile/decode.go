package textfile

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// Normalize returns text as UTF-8 with LF line ends and no byte order marks.
// Other bytes stay as they are.
func Normalize(data []byte) []byte {
	if decoder := utf16Decoder(data[:min(len(data), 2)]); decoder != nil {
		data, _ = decoder.Bytes(data[:len(data)&^1]) // a shell may have added one byte, a line end; nothing else fails
	}
	// Files joined with cat carry a mark at the start of each part.
	data = bytes.ReplaceAll(data, []byte("\ufeff"), nil)
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// utf16Decoder recognises UTF-16 by its mark, or by a start in which every
// character has a zero byte on the same side. It returns nil for other text.
func utf16Decoder(start []byte) *encoding.Decoder {
	little, big := len(start) >= 2, len(start) >= 2
	for i := 0; i+1 < len(start); i += 2 {
		little, big = little && start[i] != 0 && start[i+1] == 0, big && start[i] == 0 && start[i+1] != 0
	}
	switch {
	case little, bytes.HasPrefix(start, []byte{0xff, 0xfe}):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case big, bytes.HasPrefix(start, []byte{0xfe, 0xff}):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return nil
}

// Decode is Normalize for text that must end up as UTF-8. What is neither that
// nor UTF-16 is read as Windows-1252, in which spreadsheets save by default.
func Decode(data []byte) []byte {
	if data = Normalize(data); !utf8.Valid(data) {
		data, _ = charmap.Windows1252.NewDecoder().Bytes(data) // every byte has a meaning there
	}
	return data
}
