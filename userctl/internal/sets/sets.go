// Package sets treats slices as sets. It touches nothing.
package sets

import "slices"

// Difference returns the items of all that are not in unwanted, in their order and each once.
func Difference[T comparable](all, unwanted []T) (rest []T) {
	seen := make(map[T]bool, len(all)+len(unwanted))
	for _, item := range unwanted {
		seen[item] = true
	}
	for _, item := range all {
		if !seen[item] {
			rest, seen[item] = append(rest, item), true
		}
	}
	return rest
}

// IsSubset reports whether whole has every item of part.
func IsSubset(part, whole []string) bool { return len(Difference(part, whole)) == 0 }

// Union returns the items of all lists, sorted and each once.
func Union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
