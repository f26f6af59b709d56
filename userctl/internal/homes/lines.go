package homes

import (
	"bytes"
	"fmt"
	"strings"

	"sagent/internal/hint"
	"sagent/sshd/keys"
	"sagent/userctl/internal/disk"
)

// sshd reads a file of any size, so these bound the time and memory that one user can cost.
const (
	maxScanned = 256 << 20 // without the holes of a sparse file
	maxLine    = 1 << 20
	// keyStart begins the base64 of every key.
	keyStart = "AAAA"
)

// storedKey ends the line at a NUL, as sshd does.
func storedKey(line string) (key *keys.Public, usable bool) {
	line, _, _ = strings.Cut(line, "\x00")
	return keys.Stored(line)
}

// lineScanner passes on the lines that may hold a key or a record of grants, without their ends.
type lineScanner struct {
	visit func(offset int64, line string) error

	start int64
	line  []byte
	ended bool // by a NUL, so that the rest means nothing
	// overlong is set once a key may have been missed.
	overlong bool
}

// eachLine fails if it may have missed a key, but only after it has visited all that it can.
func eachLine(f *disk.File, visit func(offset int64, line string) error) error {
	s, buffer := lineScanner{visit: visit}, make([]byte, min(max(f.Size, 512), 64<<10))
	var offset int64
	for scanned := 0; scanned <= maxScanned; {
		n, err := f.ReadSome(offset, buffer)
		if err != nil {
			return err
		} else if n == 0 {
			if err := s.endLine(offset); err != nil || !s.overlong {
				return err
			}
			return tooLarge(f, "has a line of over %d MiB", maxLine)
		}
		if err := s.feed(offset, buffer[:n]); err != nil {
			return err
		}
		if offset, scanned = offset+int64(n), scanned+n; buffer[n-1] == 0 {
			offset = f.SkipHole(offset)
		}
	}
	return tooLarge(f, "is larger than %d MiB", maxScanned)
}

func tooLarge(f *disk.File, how string, limit int) error {
	return hint.With(fmt.Errorf("%s "+how, f.Path(), limit>>20), "cut it down to the keys that the user needs")
}

func (s *lineScanner) feed(offset int64, chunk []byte) error {
	for piece := range bytes.Lines(chunk) {
		offset += int64(len(piece))
		text, whole := bytes.CutSuffix(piece, []byte{'\n'})
		if !s.ended {
			text, _, s.ended = bytes.Cut(text, []byte{0})
			fits := min(len(text), maxLine-len(s.line))
			if s.line = append(s.line, text[:fits]...); bytes.Contains(text[fits:], []byte(keyStart)) && s.line[0] != '#' {
				s.overlong = true
			}
		}
		if whole {
			if err := s.endLine(offset); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *lineScanner) endLine(next int64) (err error) {
	const shortestKey = 64
	if (len(s.line) >= shortestKey && bytes.Contains(s.line, []byte(keyStart))) || bytes.HasPrefix(s.line, []byte(grantMark)) {
		err = s.visit(s.start, string(s.line))
	}
	s.start, s.line, s.ended = next, s.line[:0], false
	return err
}
