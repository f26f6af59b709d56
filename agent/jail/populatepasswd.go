package jail

import (
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/internal/textfile"
)

// passwdEntry is a line of passwd(5).
type passwdEntry struct {
	name        string
	uid         uint64
	home, shell string
}

// isPerson is false for the accounts of daemons, whose homes are such places as /usr/sbin.
func (u passwdEntry) isPerson() bool {
	const firstUser, nobody = 1000, 65534
	return u.uid != nobody && (u.uid >= firstUser || strings.HasSuffix(u.shell, "sh"))
}

func readUsers(root string) ([]passwdEntry, error) {
	if found, err := has(root, "etc/passwd"); !found {
		return nil, err
	}
	at, err := securejoin.SecureJoin(root, "etc/passwd")
	if err != nil {
		return nil, err
	}
	text, err := textfile.ReadFile(at, 64<<20)
	return parseUsers(string(text)), err
}

func parseUsers(text string) (users []passwdEntry) {
	for line := range strings.Lines(text) {
		if f := strings.Split(strings.TrimRight(line, "\r\n"), ":"); len(f) == 7 {
			if uid, err := strconv.ParseUint(f[2], 10, 32); err == nil {
				users = append(users, passwdEntry{f[0], uid, f[5], f[6]})
			}
		}
	}
	return users
}

// strayAccounts names the image's service accounts that the jail lacks or numbers otherwise.
func strayAccounts(image, jail []passwdEntry) (names []string) {
	uids := make(map[string]uint64, len(jail))
	for _, u := range jail {
		uids[u.name] = u.uid
	}
	for _, u := range image {
		if uid, known := uids[u.name]; !u.isPerson() && (!known || uid != u.uid) {
			names = append(names, u.name)
		}
	}
	return names
}

// hasNewcomers reports whether the jail has a person that the image did not bring.
func hasNewcomers(image, jail []passwdEntry) bool {
	return slices.ContainsFunc(jail, func(u passwdEntry) bool {
		return u.isPerson() && !slices.ContainsFunc(image, func(other passwdEntry) bool { return other.name == u.name })
	})
}
