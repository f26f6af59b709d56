package instance

import (
	"fmt"
	"os"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/slurm"
	"sagent/internal/textfile"
)

const listSizeLimit = 8 << 20

// readList returns the workers that a file or a pipe names.
func readList(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read the workers: %w", textfile.Plain(err)), "a name with a slash stands for a file of workers")
	}
	defer file.Close()
	text, err := textfile.ReadAll(file, path, listSizeLimit)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read the workers: %w", err), "give a text file with a name or a host list on each line")
	}
	return parseList(path, text)
}

// parseList takes host lists, and comments after a #.
func parseList(path string, text []byte) (names []string, err error) {
	number := 0
	for line := range strings.Lines(cleanPasted(string(textfile.Normalize(text)))) {
		number++
		line, _, _ = strings.Cut(line, "#")
		more, err := expandOne(line)
		if names = append(names, more...); err == nil && len(names) > slurm.HostLimit {
			err = slurm.ErrTooManyHosts
		}
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, number, err)
		}
	}
	return names, nil
}
