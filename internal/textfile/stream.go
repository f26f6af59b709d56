package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/transform"

	"sagent/internal/hint"
)

// Stream returns r's text, which may be gzipped or UTF-16, as UTF-8. It is for
// input of any size, and leaves line ends as they are.
func Stream(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(2) // an error comes again with the first read
	if bytes.Equal(start, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		buffered = bufio.NewReader(unzipped)
	}
	start, _ = buffered.Peek(8)
	for magic, program := range map[string]string{"\xfd7zXZ\x00": "xzcat", "\x28\xb5\x2f\xfd": "zstdcat", "BZh9": "bzcat"} {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, hint.With(errors.New("it is compressed"), "pipe it in through "+program)
		}
	}
	return transform.NewReader(buffered, decoder()), nil
}
