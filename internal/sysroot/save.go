package sysroot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"sagent/internal/hint"
	"sagent/internal/textfile"
)

// record is what has been read, by path.
type record struct {
	files, links map[string]string
	dirs         []string
}

// Record makes the tree remember all that is read from now on, for Save.
func (t *Tree) Record() { t.seen = &record{files: map[string]string{}, links: map[string]string{}} }

// Keep sets the content that Save gives a file.
func (t *Tree) Keep(name, content string) {
	if t.seen != nil {
		t.seen.files[name] = content
	}
}

// KeepLink makes Save link name to the directory target.
func (t *Tree) KeepLink(name, target string) {
	if t.seen != nil && name != target {
		t.seen.links[name] = target
	}
}

// Save writes the recorded files as a tree at dir, whole or not at all. dir
// must be new or empty.
func (t *Tree) Save(dir string) error {
	if err := t.seen.save(dir); err != nil {
		next := "name a new directory in a place that you can write to"
		return hint.With(fmt.Errorf("cannot save to %s: %w", dir, textfile.Plain(err)), next)
	}
	return nil
}

func (r *record) save(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	// A directory that exists may be a mount or somebody's working directory, so it stays, and holds the draft.
	entries, err := os.ReadDir(dir)
	exists, beside := err == nil, dir
	switch {
	case slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !isDraft().MatchString(e.Name()) }):
		return errors.New("it is not empty")
	case errors.Is(err, fs.ErrNotExist):
		beside = filepath.Dir(dir)
		err = os.MkdirAll(beside, 0o777)
	}
	if err != nil {
		return err
	}
	prefix := fmt.Sprintf("%s%.4x-", draftPrefix, sha256.Sum256([]byte(filepath.Base(dir))))
	draft, err := os.MkdirTemp(beside, prefix)
	if err != nil {
		return err
	}
	if err = r.write(draft); err == nil && exists {
		err = moveEntries(draft, dir)
	} else if err == nil {
		err = os.Rename(draft, dir)
	}
	if err == nil {
		removeDrafts(beside, prefix)
	}
	return errors.Join(err, os.RemoveAll(draft))
}

const draftPrefix = ".capture-"

func moveEntries(from, to string) error {
	entries, err := os.ReadDir(from)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = os.Rename(filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name()))
	}
	return err
}

// removeDrafts clears away what killed runs have left in dir: those for the
// tree that is now saved, and any that is too old to be another task's.
func removeDrafts(dir, prefix string) {
	const longestSave = 10 * time.Minute
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if !isDraft().MatchString(e.Name()) {
			continue
		}
		if info, err := e.Info(); err == nil && (strings.HasPrefix(e.Name(), prefix) || time.Since(info.ModTime()) > longestSave) {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}

var isDraft = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\.capture-([0-9a-f]{8}-)?[0-9]+$`) })

func (r *record) write(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// Links come first, since files are written through them.
	for _, name := range slices.Sorted(maps.Keys(r.links)) {
		target, err := filepath.Rel(filepath.Dir(name), r.links[name])
		if err = errors.Join(err, root.MkdirAll(r.links[name], 0o777), root.MkdirAll(filepath.Dir(name), 0o777), root.Symlink(target, name)); err != nil {
			return err
		}
	}
	for _, name := range r.dirs {
		if err := root.MkdirAll(name, 0o777); err != nil {
			return err
		}
	}
	for name, content := range r.files {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o777), root.WriteFile(name, []byte(content), 0o666)); err != nil {
			return err
		}
	}
	return nil
}
