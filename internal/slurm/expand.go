package slurm

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"sagent/internal/hint"
)

const (
	// HostLimit is the most names that a host list may stand for.
	HostLimit = 100_000
	// nameLimit is DNS's, with room for a user's name.
	nameLimit = 300
)

// ErrTooManyHosts is returned before any name is made.
var ErrTooManyHosts = hint.With(errors.New("that is more than 100,000 nodes"), "check the ranges, or work in parts")

type span struct {
	first, last uint64
	width       int
}

// piece is some text, and the bracket after it, if any.
type piece struct {
	text  string
	spans []span
}

// ExpandHosts returns a host list's names as `scontrol show hostnames` does: in
// order, with repeats. Commas and white space separate them.
func ExpandHosts(list string) ([]string, error) {
	var patterns [][]piece
	total := 0
	for rest := list; ; {
		if rest = strings.TrimLeft(rest, separators); rest == "" {
			break
		}
		pattern, after, err := parsePattern(rest)
		if err != nil {
			return nil, hint.With(fmt.Errorf("bad host list %.80q: %w", list, err), "write it as Slurm does: worker-[0-3,7],gpu-[01-04]")
		}
		if total += count(pattern); total > HostLimit {
			return nil, fmt.Errorf("bad host list %.80q: %w", list, ErrTooManyHosts)
		}
		patterns, rest = append(patterns, pattern), after
	}
	names := make([]string, 0, total)
	for _, pattern := range patterns {
		names = expand(names, nil, pattern)
	}
	return names, nil
}

const separators = ", \t\r\n"

func parsePattern(text string) (pattern []piece, rest string, err error) {
	for length := 0; ; {
		end := strings.IndexAny(text, separators+"[]")
		if end < 0 {
			end = len(text)
		}
		p := piece{text: text[:end]}
		if text = text[end:]; strings.HasPrefix(text, "]") {
			return nil, "", errors.New("a ] has no [")
		}
		bracket := strings.HasPrefix(text, "[")
		if bracket {
			inside, after, closed := strings.Cut(text[1:], "]")
			if !closed {
				return nil, "", errors.New("a [ is not closed")
			}
			if p.spans, err = parseSpans(inside); err != nil {
				return nil, "", err
			}
			text, length = after, length+p.spans[0].width
		}
		if length += len(p.text); length > nameLimit {
			return nil, "", errors.New("a name is too long")
		}
		if pattern = append(pattern, p); !bracket {
			return pattern, text, nil
		}
	}
}

func parseSpans(inside string) (spans []span, err error) {
	for part := range strings.SplitSeq(inside, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		switch {
		case firstErr != nil || lastErr != nil || len(from) > 19:
			return nil, fmt.Errorf("%.40q is no number or range", part)
		case first > last:
			return nil, fmt.Errorf("the range %s-%s runs backwards", from, to)
		}
		spans = append(spans, span{first, last, len(from)})
	}
	return spans, nil
}

// count stops just above the limit, so that it cannot overflow.
func count(pattern []piece) int {
	names := uint64(1)
	for _, p := range pattern {
		var numbers uint64
		for _, s := range p.spans {
			numbers = min(numbers+s.last-s.first+1, HostLimit+1)
		}
		names = min(names*max(numbers, 1), HostLimit+1)
	}
	return int(names)
}

func expand(names []string, start []byte, pattern []piece) []string {
	if start = append(start, pattern[0].text...); len(pattern) == 1 {
		return append(names, string(start))
	}
	for _, s := range pattern[0].spans {
		for n := s.first; n <= s.last; n++ {
			names = expand(names, fmt.Appendf(start, "%0*d", s.width, n), pattern[1:])
		}
	}
	return names
}
