package sshconfig

import "strings"

// Matches reports whether name matches one of the patterns, and none that starts with "!".
func Matches(patterns []string, name string) (found bool) {
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if glob(pattern, name) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// glob knows only * and ?, unlike path.Match: brackets and slashes are plain.
func glob(pattern, name string) bool {
	star, resume := -1, 0
	for p, n := 0, 0; n < len(name) || p < len(pattern); {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			star, resume = p, n
		case p < len(pattern) && n < len(name) && (pattern[p] == '?' || pattern[p] == name[n]):
			p, n = p+1, n+1
		case star >= 0 && resume < len(name):
			resume++
			p, n = star, resume
		default:
			return false
		}
	}
	return true
}
