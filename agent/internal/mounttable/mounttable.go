// Package mounttable reads the kernel's list of mounts. Unlike procfs's reader
// it can ask about one thread, and it decodes the escapes in paths.
package mounttable

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// Entry is one mount.
type Entry struct {
	// Root is the directory of the file system that is mounted at Point.
	Root, Point string
	Type        string
}

// Read returns the mounts that the process or thread with this /proc directory sees.
func Read(procDir string) ([]Entry, error) {
	text, err := os.ReadFile(procDir + "/mountinfo")
	return parse(string(text)), err
}

func parse(text string) (all []Entry) {
	const optionalFields = 6
	for line := range strings.Lines(text) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		if len(f) < optionalFields {
			continue
		}
		if dash := optionalFields + slices.Index(f[optionalFields:], "-"); dash >= optionalFields && dash+1 < len(f) {
			all = append(all, Entry{unescape(f[3]), unescape(f[4]), f[dash+1]})
		}
	}
	return all
}

// unescape decodes the kernel's \040 and its like.
func unescape(field string) string {
	var path strings.Builder
	for {
		before, after, found := strings.Cut(field, `\`)
		if !found || len(after) < 3 {
			return path.String() + field
		}
		code, err := strconv.ParseUint(after[:3], 8, 8)
		if err != nil {
			return path.String() + field
		}
		path.WriteString(before)
		path.WriteByte(byte(code))
		field = after[3:]
	}
}

// Below returns what is left of path under dir, with a leading slash, or ""
// for dir itself. Both are clean and absolute.
func Below(dir, path string) (rest string, ok bool) {
	if path == dir {
		return "", true
	}
	rest, ok = strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return rest, ok && strings.HasPrefix(rest, "/")
}
