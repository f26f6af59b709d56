package jailfs

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"

	"sagent/internal/hint"
)

const maxPath = 4095

// ParseBind reads SOURCE[:TARGET][:ro|rw].
func ParseBind(text string) (Mount, error) {
	if len(text) > 2*maxPath {
		return Mount{}, hint.With(fmt.Errorf("bad --jail-bind: it has %d bytes", len(text)), fmt.Sprintf("a path has at most %d", maxPath))
	}
	m, err := parseBind(strings.Split(strings.TrimSpace(text), ":"))
	if err != nil {
		return Mount{}, hint.With(fmt.Errorf("bad --jail-bind %q: %w", text, err),
			"write SOURCE[:TARGET][:ro] with absolute paths, such as /mnt/data:/data:ro, and repeat the flag for another")
	}
	return m, nil
}

func parseBind(parts []string) (Mount, error) {
	m := Mount{required: true}
	if mode := strings.ToLower(parts[len(parts)-1]); len(parts) > 1 && (mode == "ro" || mode == "rw") {
		m.ReadOnly, parts = mode == "ro", parts[:len(parts)-1]
	}
	if len(parts) > 2 {
		return m, fmt.Errorf("%q is neither ro nor rw", strings.Join(parts[2:], ":"))
	}
	for _, part := range parts {
		if !path.IsAbs(part) {
			return m, fmt.Errorf("%q is not an absolute path", part)
		} else if strings.ContainsFunc(part, unicode.IsControl) {
			return m, errors.New("it has a control character")
		}
	}
	if m.Source, m.Target = path.Clean(parts[0]), path.Clean(parts[len(parts)-1]); m.Target == "/" {
		return m, errors.New("it would cover the whole jail")
	}
	return m, nil
}
