package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decoder follows a byte order mark. Without one, bytes pass as they are.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Normalize returns text as UTF-8 with LF line ends and no byte order marks.
// Bytes that are not UTF-8 stay as they are.
func Normalize(data []byte) []byte {
	data, _, _ = transform.Bytes(decoder(), data) // it replaces what it cannot decode
	// Files joined with cat carry a mark at the start of each part.
	data = bytes.ReplaceAll(data, []byte("\ufeff"), nil)
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}
