package summary

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"sagent/taskinfo/internal/binding"
)

const (
	// recordLimit is the most that a record may take, and so how far the scan looks ahead.
	recordLimit = 1 << 20
	windowSize  = 8 * recordLimit
	// smallLog needs no whole window, which takes longer to clear than such a log to read.
	smallLog = 32 << 10
	// lookBack is how far before its "schema" a record may start.
	lookBack = 64 << 10
)

// The ways in which a record, or a piece of one, can start.
const (
	marked = iota
	bare
	piece
)

var needles = [...][]byte{marked: []byte(strings.TrimSpace(binding.Marker)), bare: []byte(`"schema`), piece: []byte(binding.PieceMarker)}

// scanner finds records anywhere in a log. It does not go by lines, since a
// progress bar can make one of any length.
type scanner struct {
	buffer []byte
	window []byte
	next   [len(needles)]int // where each needle is next in the window, or -1 if not yet sought
	line   int               // of the byte at counted
	// counted is how much of the window has had its newlines counted.
	counted int
	pieces  assembler
	records decoder
	// brief holds each five-field line in turn, so found must not keep its argument.
	brief   binding.Task
	found   undoubler
	damaged func(line int)
}

func (s *scanner) scan(r io.Reader, found func(*binding.Task) error, damaged func(line int)) error {
	if s.buffer == nil {
		s.buffer = make([]byte, smallLog)
	}
	s.line, s.found, s.damaged = 1, undoubler{pass: found}, damaged
	s.pieces = assembler{open: map[string]*partial{}, lost: damaged}
	for kept, at := 0, 0; ; {
		n, err := fill(r, s.buffer[kept:])
		if err == nil && len(s.buffer) < windowSize {
			whole := make([]byte, windowSize)
			s.buffer, kept = whole, copy(whole, s.buffer)
			continue
		}
		cutShort := errors.Is(err, io.ErrUnexpectedEOF) // a gzip file
		if err != nil && !errors.Is(err, io.EOF) && !cutShort {
			return err
		}
		s.window, s.next, s.counted = s.buffer[:kept+n], [...]int{-1, -1, -1}, 0
		last, end := err != nil, len(s.window)
		if !last {
			end -= recordLimit
		}
		if at, err = s.scanWindow(at, end); err != nil || last {
			if s.pieces.giveUp(); cutShort {
				damaged(s.lineAt(len(s.window)))
			}
			return cmp.Or(err, s.found.decide(true))
		}
		s.lineAt(at)
		kept, s.line = copy(s.buffer, s.window[at-lookBack:]), s.line-bytes.Count(s.window[at-lookBack:at], []byte{'\n'})
		at = lookBack
	}
}

// fill is io.ReadFull, but tells the end of the input from a gzip file that is cut short.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}

// scanWindow reads what starts from at to end, and returns where it stopped.
func (s *scanner) scanWindow(at, end int) (int, error) {
	for floor := 0; ; floor = at {
		start := s.find(at, marked, bare, piece)
		if start >= end {
			return max(at, end), nil
		}
		var err error
		switch {
		case start == s.next[marked]:
			at, err = s.readMarked(start + len(needles[marked]))
		case start > at && s.window[start-1] == '\\':
			if length, ok := s.unescape(start - 1); !ok {
				at = start + length
			}
		case start == s.next[bare]:
			at, err = s.readBare(floor, start)
		default:
			at, err = s.readPiece(start)
		}
		if err != nil {
			return at, err
		}
	}
}

// find returns the first of these needles from at on, or the window's end.
// Each stretch of the window is searched once for each needle.
func (s *scanner) find(at int, kinds ...int) int {
	first := len(s.window)
	for _, kind := range kinds {
		if s.next[kind] < at {
			s.next[kind] = len(s.window)
			if i := bytes.Index(s.window[at:], needles[kind]); i >= 0 {
				s.next[kind] = at + i
			}
		}
		first = min(first, s.next[kind])
	}
	return first
}

func (s *scanner) lineAt(at int) int {
	if at > s.counted {
		s.line, s.counted = s.line+bytes.Count(s.window[s.counted:at], []byte{'\n'}), at
	}
	return s.line
}

func (s *scanner) between(start, end int) []byte { return s.window[start:min(end, start+recordLimit)] }

func upTo(text []byte, ends ...byte) []byte {
	for _, end := range ends {
		if i := bytes.IndexByte(text, end); i >= 0 {
			text = text[:i]
		}
	}
	return text
}

func (s *scanner) readMarked(start int) (int, error) {
	// grep colours the marker.
	text := s.between(start, s.find(start, marked))
	rest := bytes.TrimLeft(bytes.TrimPrefix(text, []byte("\x1b[m\x1b[K")), " \t\u00a0")
	if len(rest) == len(text) {
		return start, nil
	}
	start, text = start+len(text)-len(rest), rest
	if _, _, ok := binding.PieceOf(text); ok {
		return s.readPiece(start)
	}
	if bytes.HasPrefix(text, []byte(`{\"`)) {
		length, ok := s.unescape(start)
		if ok {
			return start, nil
		}
		s.damaged(s.lineAt(start))
		return start + length, nil
	}
	line := upTo(text, '\n', '\r')
	if bytes.HasPrefix(line, []byte("{")) {
		return start + len(line), s.readJSON(s.lineAt(start), line)
	}
	// Text that only mentions the marker is no record.
	if common := min(len(line), len("node=")); common == 0 || string(line[:common]) != "node="[:common] {
		return start, nil
	}
	var err error
	if s.brief, err = binding.ParseLine(string(line)); err != nil {
		s.damaged(s.lineAt(start))
		return start + len(line), nil
	}
	return start + len(line), s.found.add(&s.brief, upTo(line, '"'))
}

// readBare reads what `task-info --json` printed, which may have been indented
// or sorted since. The object that has the key starts at floor or later.
func (s *scanner) readBare(floor, key int) (int, error) {
	if !bytes.HasPrefix(s.window[key:], []byte(`"schema":`)) {
		return key + 1, nil
	}
	start, depth := key, 1
	for floor = max(floor, key-lookBack); depth > 0 && start > floor; {
		switch start--; s.window[start] {
		case '{':
			depth--
		case '}':
			depth++
		}
	}
	if depth > 0 {
		return key + 1, nil
	}
	if _, _, ok := binding.PieceOf(s.window[start:]); ok {
		return s.readPiece(start)
	}
	// Other programs print a schema too.
	text := s.between(start, s.find(key+1, marked, bare))
	if bytes.Contains(text, []byte(`"gpu_source":`)) || bytes.HasPrefix(text, []byte(`{"schema":1,"node":`)) {
		return key + 1, s.readJSON(s.lineAt(start), text)
	}
	return key + 1, nil
}

func (s *scanner) readPiece(start int) (int, error) {
	id, number, ok := binding.PieceOf(s.window[start:])
	if !ok {
		return start + 1, nil
	}
	const ownMarkers = len(`{"schema":1,"piece_`)
	text := upTo(s.between(start, s.find(start+ownMarkers, marked, bare, piece)), '\n', '\r', '\x1b', binding.PieceEnd)
	whole, line := s.pieces.add(id, number, text, s.lineAt(start))
	if whole == nil {
		return start + len(text), nil
	}
	return start + len(text), s.readJSON(line, whole)
}

func (s *scanner) readJSON(line int, text []byte) error {
	t := s.records.decode(text)
	if t == nil {
		s.damaged(line)
		return nil
	}
	return s.found.add(t, upTo(text, '\n', '\r'))
}

// unescape decodes the rest of a JSON string in its place in the window.
// Docker, journald and log collectors store each line as such a string.
func (s *scanner) unescape(start int) (length int, ok bool) {
	text := s.between(start, len(s.window))
	for length < len(text) && text[length] != '"' && text[length] != '\n' {
		if length++; text[length-1] == '\\' {
			length++
		}
	}
	length = min(length, len(text))
	var plain string
	if json.Unmarshal(slices.Concat([]byte(`"`), text[:length], []byte(`"`)), &plain) != nil || len(plain) >= length {
		return length, false
	}
	// Line numbers count only the log's own newlines.
	for i := copy(text, strings.ReplaceAll(plain, "\n", "\r")); i < length; i++ {
		text[i] = '\r'
	}
	for kind, next := range s.next {
		if next < start+length {
			s.next[kind] = -1
		}
	}
	return length, true
}
