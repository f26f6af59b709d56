package keys

import (
	"errors"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Stored reads one line of an authorized_keys file that is already there.
// Unlike Parse it repairs nothing. key is nil if the line has none, and usable
// says whether sshd would take the line.
func Stored(line string) (key *Public, usable bool) {
	line = strings.TrimLeft(line, " \t")
	parsed, comment, found, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return nil, false
	}
	key = &Public{strings.Join(found, ","), parsed, strings.Map(plainRune, comment)}
	if len(found) > 0 || strings.HasPrefix(line, ",") {
		var options []string
		if options, line, err = cutOptions(line); err == nil {
			err = checkOptions(options)
		}
	}
	return key, (err == nil || errors.As(err, new(softError))) && strings.HasPrefix(strings.TrimLeft(line, " \t"), parsed.Type()) && checkUsable(parsed) == nil
}
