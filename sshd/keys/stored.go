package keys

import (
	"strings"

	"golang.org/x/crypto/ssh"
)

// Stored reads one line of an authorized_keys file that is already there.
// Unlike Parse it repairs nothing. key is nil if the line has none, and usable
// says whether sshd would take the line.
func Stored(line string) (key *Public, usable bool) {
	line = strings.TrimLeft(line, " \t")
	parsed, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return nil, false
	}
	key = &Public{strings.Join(options, ","), parsed, strings.Map(plainRune, comment)}
	for _, option := range options {
		if checkOption(option) != nil {
			return key, false
		}
	}
	rest, ok := strings.CutPrefix(line, key.options)
	return key, ok && strings.HasPrefix(strings.TrimLeft(rest, " \t"), parsed.Type()) && checkUsable(parsed) == nil
}
