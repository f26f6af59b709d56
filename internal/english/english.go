// Package english words what several messages share. It touches nothing.
package english

import "strconv"

// Count returns "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
