package sshd

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASavedConfigOutlastsItsFiles(t *testing.T) {
	plain := sourceWith(t, map[string]string{
		"sshd_config": "\ufeffInclude d/* none/*\r\nChrootDirectory /mnt/jail\r\nHostKey ETC/key\r\n",
		"d/a":         "Banner /caf\xe9\nInclude e", "d/b": "Match User bob", "e": "Port 1", "key": "SECRET",
	})
	s := plain.InJail("/mnt/jail", "")
	config, err := s.Read()
	check(t, err)
	for _, name := range []string{"sshd_config", "d/a", "d/new", "e"} {
		check(t, os.WriteFile(filepath.Join(s.etcDir, name), []byte("Nonsense"), 0o644))
	}
	s, err = s.FromSaved(config.Save())
	check(t, err)
	if again, err := s.Read(); err != nil || !again.Equal(config) {
		t.Errorf("got %+v, %v; want %+v", again, err, config)
	}
	for pattern, files := range config.texts.Includes {
		for _, f := range files {
			if bytes.Contains(f.Text, []byte("SECRET")) {
				t.Errorf("%s saved a host key", pattern)
			}
		}
	}
}

// savedFormat1 has "Include d/*", and in d/a, "Port 1".
const savedFormat1 = `{"format":1,"main":{"origin":"/c","text":"SW5jbHVkZSBkLyo="},"includes":{"d/*":[{"origin":"/d/a","text":"UG9ydCAx"}]}}`

func readSaved(data string) (*Config, error) {
	s, err := NewSource("", "", nil).FromSaved([]byte(data))
	if err != nil {
		return nil, err
	}
	return s.Read()
}

func TestSavedFormats(t *testing.T) {
	if c, err := readSaved(savedFormat1); err != nil || c.Origin() != "/c" || c.files[1].lines[0] != "Port 1" {
		t.Errorf("got %+v, %v", c, err)
	}
	for data, want := range map[string]string{
		savedFormat1[:50]:        "damaged",
		"{}":                     "damaged",
		`{"format":2,"main":[]}`: "format 2, from a later sagent",
		strings.Replace(savedFormat1, "d/*", "e/*", 1): `lacks "d/*"`,
	} {
		if _, err := readSaved(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", data, err)
		}
	}
}

func FuzzSaved(f *testing.F) {
	f.Add(savedFormat1)
	f.Fuzz(func(t *testing.T, data string) {
		c, err := readSaved(data)
		if err != nil {
			return
		}
		if again, err := readSaved(string(c.Save())); err != nil || len(again.files) != len(c.files) {
			t.Fatalf("%q was saved as %q: %v", data, c.Save(), err)
		}
	})
}
