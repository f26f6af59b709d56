// Package journal makes a change to the account files and the homes all or
// nothing, whenever the process dies or a write fails.
//
// A change is written down as .sagent-staging, and all that it needs is made
// under other names. Renaming the journal to .sagent-committed decides it: the
// next run discards a change before that point, and finishes one after it.
// Work inside existing homes comes last and waits in .sagent-chores, where a
// failure in one home blocks no other user.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
	"sagent/userctl/internal/homes"
)

const (
	stagingFile   = ".sagent-staging"
	committedFile = ".sagent-committed"
	homeTasksFile = ".sagent-chores"

	version = 1
	maxSize = 1 << 30

	// fileMode is private, since edits hold password hashes.
	fileMode = 0o600
)

// record is the content of each of the three files.
type record struct {
	Version   int             `json:"version"`
	Edits     []accounts.Edit `json:"edits,omitempty"`
	NewHomes  []homes.Task    `json:"new_homes,omitempty"`
	HomeTasks []homes.Task    `json:"chores,omitempty"`
}

var errDamaged = errors.New("is damaged")

func (r record) encode() []byte {
	r.Version = version
	text, _ := json.Marshal(r) // it has only strings and numbers
	return text
}

// load returns nil for a file that is absent.
func load(dir *disk.Dir, name string) (*record, error) {
	text, _, err := dir.Read(name, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decode(text, dir.Path(name))
}

func decode(text []byte, path string) (*record, error) {
	var r record
	switch err := json.Unmarshal(text, &r); {
	case r.Version > version:
		return nil, hint.With(fmt.Errorf("%s holds an unfinished change of a later sagent", path),
			"run `sagent user recover` with that release")
	case err != nil || r.Version != version:
		return nil, hint.With(fmt.Errorf("%s %w", path, errDamaged), "check the accounts with pwck and grpck, then remove that file")
	}
	return &r, nil
}

func hasJournal(dir *disk.Dir) bool {
	return dir.Has(stagingFile) || dir.Has(committedFile) || dir.Has(homeTasksFile)
}

// Unfinished reports whether a change is under way, or was cut off.
func Unfinished(root *disk.Dir) bool { return lockedOr(root, hasJournal) }

// Blocking is Unfinished, but for a change of which only work in homes is left.
func Blocking(root *disk.Dir) bool {
	return lockedOr(root, func(dir *disk.Dir) bool { return dir.Has(stagingFile) || dir.Has(committedFile) })
}

func lockedOr(root *disk.Dir, found func(*disk.Dir) bool) bool {
	dir, passwd, err := root.Locate("/etc/passwd")
	if err != nil {
		return false
	}
	defer dir.Close()
	return found(dir) || accounts.HasOwnLock(dir, passwd)
}
