package sshd

import (
	"encoding/json"
	"errors"
	"fmt"

	"sagent/internal/textfile"
)

const (
	savedFormat = 1
	// MaxSavedSize bounds what Save returns for any config that people write.
	MaxSavedSize = 16 << 20
)

// saved is the text of a config and of all that it includes. It has no host key.
type saved struct {
	Format int      `json:"format"`
	Main   fileText `json:"main"`
	// Includes has what each pattern of an Include line matched.
	Includes map[string][]fileText `json:"includes"`
}

type fileText struct {
	Origin string `json:"origin"`
	Text   []byte `json:"text"`
}

// Save returns what FromSaved needs to read this config again, once its files have changed.
func (c *Config) Save() []byte {
	data, _ := json.Marshal(c.texts) // these types always encode
	return append(data, '\n')
}

// FromSaved returns a source that reads a saved config in place of the files.
// The arguments, the jail and the host keys are still those of s.
func (s Source) FromSaved(data []byte) (Source, error) {
	s.saved = new(saved)
	switch err := json.Unmarshal(data, s.saved); {
	case s.saved.Format > savedFormat:
		return Source{}, fmt.Errorf("it has format %d, from a later sagent", s.saved.Format)
	case err != nil, s.saved.Format < 1, len(textfile.Normalize(s.saved.Main.Text)) == 0:
		return Source{}, errors.New("it is damaged")
	}
	return s, nil
}

// included fails on a pattern that was not saved, whose files may have kept people out.
func (s *saved) included(pattern string) ([]fileText, error) {
	files, ok := s.Includes[pattern]
	if !ok {
		return nil, fmt.Errorf("the saved copy lacks %q", pattern)
	}
	return files, nil
}
