package homes

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"sagent/sshd/keys"
	"sagent/userctl/internal/sets"
)

// grantMark starts a comment in authorized_keys that goes on NAME:UID:SOURCE:KEYS.
// There it changes in the same rename as the keys, and lasts as long as they do.
// Its number is the format's version; a line with another is a comment like any other.
const (
	grantMark         = "# sagent-keys 1 "
	fingerprintLength = 43 // after the prefix
)

// Grant changes what a home has on record of a source's keys. It names
// changes and no state, since it may wait while another pod changes the home.
type Grant struct {
	Source string `json:"source"`
	// Claim and Release are fingerprints that become the source's, or stop being so.
	Claim   []string `json:"claim,omitempty"`
	Release []string `json:"release,omitempty"`
	// Succeeds names sources that no longer manage the user.
	Succeeds []string `json:"succeeds,omitempty"`
}

// Grants has, by source, the fingerprints of the keys that it granted.
type Grants map[string][]string

// grantPrefix names the user, so that a file which is copied to another home grants nothing there.
func grantPrefix(user string, uid int) string {
	return grantMark + user + ":" + strconv.Itoa(uid) + ":"
}

// read reports whether the line is a record. A source's first one counts, since copies are appended.
func (g Grants) read(prefix, line string) bool {
	line, _, _ = strings.Cut(line, "\x00")
	rest, ours := strings.CutPrefix(line, prefix)
	if !ours {
		return false
	}
	source, list, whole := strings.Cut(rest, ":")
	if _, seen := g[source]; whole && !seen {
		var granted []string
		for key := range strings.SplitSeq(list, ",") {
			if key = strings.TrimSpace(key); len(key) == fingerprintLength {
				granted = append(granted, keys.FingerprintPrefix+key)
			}
		}
		g[source] = granted
	}
	return whole
}

// keepOnly forgets the keys that the file does not have, and with them whatever else a user wrote into a record.
func (g Grants) keepOnly(present map[string]bool) {
	for source, granted := range g {
		g[source] = sets.Union(slices.DeleteFunc(granted, func(fingerprint string) bool { return !present[fingerprint] }))
	}
}

func (g Grants) change(c Grant) {
	for _, source := range c.Succeeds {
		delete(g, source)
	}
	g[c.Source] = sets.Difference(slices.Concat(g[c.Source], c.Claim), c.Release)
}

func (g Grants) lines(prefix string) string {
	var out strings.Builder
	for _, source := range slices.Sorted(maps.Keys(g)) {
		out.WriteString(prefix + source + ":" + strings.ReplaceAll(strings.Join(g[source], ","), keys.FingerprintPrefix, "") + "\n")
	}
	return out.String()
}
