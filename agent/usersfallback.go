package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sagent/internal/textfile"
	"sagent/userctl"
)

// readFallback returns nil if there is no last good team.
func (u UsersSettings) readFallback() (*userctl.Team, error) {
	if u.Fallback == "" {
		return nil, nil
	}
	text, err := readOwnFile(u.Fallback, userctl.MaxTeamSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var last *userctl.Team
	if err == nil {
		last, err = userctl.ParseTeam(u.Fallback, text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the last good team file: %w", textfile.Plain(err))
	}
	return last, nil
}

// keepFallback leaves no copy rather than one that is out of date.
func (u UsersSettings) keepFallback(next *userctl.Team) error {
	if u.Fallback == "" || next == nil {
		return nil
	}
	text, err := next.Encode(u.Fallback)
	if err == nil {
		err = keepOwnFile(u.Fallback, text)
	}
	if err != nil {
		_ = os.Remove(u.Fallback)
		return fmt.Errorf("cannot keep a copy of the team file: %w; put --users-fallback on a volume that root can write to", textfile.Plain(err))
	}
	return nil
}
