package binding

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strconv"

	"sagent/internal/printable"
)

// Slurm forwards a task's output in messages of pieceSize bytes. It mixes those
// of a longer line with other tasks', and with --label ends each with a newline.
// So a long record is padded until each message starts with a member that says
// whose it is, "piece_2":"9f…". The whole is still one line of valid JSON.
const pieceSize = 1024

// PieceMarker starts that member.
const PieceMarker = `"piece_`

// PieceEnd starts the padding. JSON has no tab inside a string.
const PieceEnd = '\t'

var head = []byte(`{"schema":` + strconv.Itoa(Schema) + `,`)

// JSON writes a task or a summary on one line, without a newline.
func JSON[T any](report *T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(report) // plain data always encodes
	return printable.JSON(bytes.TrimSpace(text.Bytes()))
}

// InPieces returns a record that survives Slurm's forwarding when it follows
// this many bytes of its line.
func InPieces(record []byte, indent int) []byte {
	if indent+len(record) < pieceSize || !bytes.HasPrefix(record, head) {
		return record
	}
	id := fnv.New64a()
	_, _ = id.Write(record) // a hash takes anything
	number := 0
	mark := func(line []byte) []byte {
		number++
		return fmt.Appendf(line, `%s%d":"%016x",`, PieceMarker, number, id.Sum64())
	}
	line := mark(bytes.Clone(head))
	room := func() int { return number*pieceSize - indent - len(line) }
	for _, member := range members(record[len(head):]) {
		if len(member) >= room() {
			line = append(append(line, PieceEnd), bytes.Repeat([]byte{' '}, room()-1)...)
			if line = mark(line); len(member) >= room() {
				return record // it can be read only where it stays whole
			}
		}
		line = append(line, member...)
	}
	return line
}

// members cuts the inside of a compact object before each key that follows a comma, at any depth.
func members(text []byte) (parts [][]byte) {
	open, quoted, start := []byte{'{'}, false, 0
	for i := 0; i < len(text) && len(open) > 0; i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{', c == '[':
			open = append(open, c)
		case c == '}', c == ']':
			open = open[:len(open)-1]
		case c == ',' && open[len(open)-1] == '{':
			parts, start = append(parts, text[start:i+1]), i+1
		}
	}
	return append(parts, text[start:])
}

// PieceOf reads which record's piece text starts with, and its number from 1.
func PieceOf(text []byte) (id string, number int, ok bool) {
	rest, isHead := bytes.CutPrefix(text, head)
	rest, ok = bytes.CutPrefix(rest, []byte(PieceMarker))
	digits, rest, found := bytes.Cut(rest[:min(len(rest), 32)], []byte(`":"`))
	number, err := strconv.Atoi(string(digits))
	if !ok || !found || err != nil || isHead != (number == 1) || len(rest) < 18 || string(rest[16:18]) != `",` {
		return "", 0, false
	}
	return string(rest[:16]), number, true
}

// AppendPiece adds a piece to its record, without the member that PieceOf has read.
func AppendPiece(record, piece []byte) []byte {
	before, mark, _ := bytes.Cut(piece, []byte(PieceMarker))
	_, after, _ := bytes.Cut(mark, []byte(`",`))
	return append(append(record, before...), after...)
}
