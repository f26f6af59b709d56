package accounts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// entryKey names the lines of one user or group in one account file.
type entryKey struct{ file, name string }

// entries has the lines of each key, and "" for a key that was deleted.
type entries map[entryKey]string

func (e entries) sortedKeys() []entryKey {
	return slices.SortedFunc(maps.Keys(e), func(a, b entryKey) int {
		return cmp.Or(strings.Compare(a.file, b.file), strings.Compare(a.name, b.name))
	})
}

func (f *Files) entries() entries {
	all := entries{}
	for _, s := range f.stored {
		for name := range s.table.byName {
			if text := s.table.text(name); text != "" {
				all[entryKey{s.kind, name}] = text
			}
		}
	}
	return all
}

// changesTo returns the entries of next that differ from e.
func (e entries) changesTo(next entries) entries {
	changes := entries{}
	for _, keys := range []entries{e, next} {
		for key := range keys {
			if e[key] != next[key] {
				changes[key] = next[key]
			}
		}
	}
	return changes
}

// The format is this header and one or more batches. A batch has lines
// "set FILE LINE" and "delete FILE NAME", and counts only once its "end" is there.
// A later batch overrides an earlier one. Blank lines are room for more batches.
const (
	entriesPrefix = "# sagent-accounts "
	entriesHeader = entriesPrefix + "1\n"
	batchEnd      = "end %d\n"
)

var errLaterFormat = errors.New("was written by a later sagent")

// batch returns the lines of a batch, without its end.
func (e entries) batch() string {
	var out strings.Builder
	for _, key := range e.sortedKeys() {
		if e[key] == "" {
			out.WriteString("delete " + key.file + " " + key.name + "\n")
		}
		for line := range strings.Lines(e[key]) {
			out.WriteString("set " + key.file + " " + line)
		}
	}
	return out.String()
}

func (e entries) encode(generation int64) string {
	return entriesHeader + e.batch() + fmt.Sprintf(batchEnd, generation)
}

// entriesFile is a file of that format.
type entriesFile struct {
	entries entries
	// generation counts the changes. It is the number at the end of the last batch.
	generation int64
	// used is where the next batch would start, and size includes the room after that.
	used, size int
}

func decodeEntries(text string) (entriesFile, error) {
	body, ok := strings.CutPrefix(text, entriesHeader)
	if !ok && strings.HasPrefix(text, entriesPrefix) {
		return entriesFile{}, errLaterFormat
	} else if !ok {
		return entriesFile{}, errors.New("does not start with " + strings.TrimSpace(entriesHeader))
	}
	file, batch := entriesFile{entries: entries{}, size: len(text)}, entries{}
	offset, number, firstBad := len(entriesHeader), 1, 0
	for line := range strings.Lines(strings.TrimRight(body, "\n") + "\n") {
		offset, number = offset+len(line), number+1
		var generation int64
		if !strings.HasPrefix(line, "end ") {
			if !batch.addLine(line) {
				firstBad = cmp.Or(firstBad, number)
			}
		} else if _, err := fmt.Sscanf(line, batchEnd, &generation); err != nil || generation < 0 || firstBad != 0 {
			return entriesFile{}, fmt.Errorf("is damaged in line %d", cmp.Or(firstBad, number))
		} else {
			maps.Copy(file.entries, batch)
			clear(batch)
			file.generation, file.used = generation, offset
		}
	}
	if file.used == 0 {
		return entriesFile{}, errors.New("is cut off")
	}
	return file, nil
}

// addLine reports whether the line is well formed.
func (e entries) addLine(line string) bool {
	verb, rest, _ := strings.Cut(line, " ")
	file, text, hasText := strings.Cut(rest, " ")
	switch name, _, hasFields := strings.Cut(text, ":"); {
	case verb == "set" && hasFields:
		e[entryKey{file, name}] += text
	case verb == "delete" && hasText && !hasFields:
		e[entryKey{file, strings.TrimSuffix(text, "\n")}] = ""
	default:
		return line == "\n"
	}
	return true
}
