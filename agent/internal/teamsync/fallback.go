package teamsync

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"sagent/agent/internal/fallback"
	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
	"sagent/userctl"
)

// readFallback returns nil if there is no last good team.
func (u Settings) readFallback() (*userctl.Team, error) {
	if u.Fallback == "" {
		return nil, nil
	}
	text, err := fallback.Read(u.Fallback, userctl.MaxTeamSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var last *userctl.Team
	if err == nil {
		last, err = userctl.ParseTeam(u.Fallback, u.migrateFallback(text))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the last good team file: %w", textfile.Plain(err))
	}
	return last, nil
}

// migrateFallback rewrites a copy from release 0.1.0 as UTF-8. That release kept the team file's own bytes, and
// read them as UTF-16 if one of the first two was zero, and as Windows-1252 if they were not UTF-8.
func (u Settings) migrateFallback(text []byte) []byte {
	var stored encoding.Encoding
	switch plain := textfile.Normalize(text); {
	case len(text) > 1 && text[1] == 0:
		stored, text = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), text[:len(text)&^1]
	case len(text) > 1 && text[0] == 0:
		stored, text = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), text[:len(text)&^1]
	case !utf8.Valid(plain):
		stored, text = charmap.Windows1252, plain
	default:
		return text
	}
	text, _ = stored.NewDecoder().Bytes(text) // it replaces what it cannot decode
	// If this fails the old copy stays, and the next start tries again.
	_ = atomicfile.Write(u.Fallback, text, atomicfile.Options{Mode: 0o600})
	return text
}

// keepFallback leaves no copy rather than one that is out of date.
func (u Settings) keepFallback(next *userctl.Team) error {
	if u.Fallback == "" || next == nil {
		return nil
	}
	text, err := next.Encode(u.Fallback)
	if err == nil {
		err = fallback.Keep(u.Fallback, text)
	}
	if err != nil {
		_ = os.Remove(u.Fallback)
		return fmt.Errorf("cannot keep a copy of the team file: %w; put --users-fallback on a volume that root can write to", textfile.Plain(err))
	}
	return nil
}
