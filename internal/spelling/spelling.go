// Package spelling says how far a typed word is from the one that was meant.
package spelling

import (
	"slices"

	"github.com/agnivade/levenshtein"
)

// Typos is the edit distance, except that two swapped letters are one typo.
func Typos(typed, meant string) int {
	distance := levenshtein.ComputeDistance(typed, meant)
	if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(typed))), slices.Sorted(slices.Values([]rune(meant)))) {
		return 1
	}
	return distance
}
