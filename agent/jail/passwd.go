package jail

import (
	"slices"
	"strings"

	"sagent/internal/passwd"
)

// mayHaveFiles is false for the accounts of daemons, whose homes are such places as /usr/sbin.
func mayHaveFiles(u passwd.Entry) bool {
	return passwd.IsPerson(u.UID) || u.UID != passwd.Nobody && strings.HasSuffix(u.Shell, "sh")
}

func readUsers(root string) ([]passwd.Entry, error) {
	text, err := readIn(root, "etc/passwd")
	return passwd.Parse(text), err
}

// missingAccounts names the image's service accounts that the jail lacks or numbers otherwise.
func missingAccounts(image, jail []passwd.Entry) (names []string) {
	uids := make(map[string]int, len(jail))
	for _, u := range jail {
		uids[u.Name] = u.UID
	}
	for _, u := range image {
		if uid, known := uids[u.Name]; !mayHaveFiles(u) && (!known || uid != u.UID) {
			names = append(names, u.Name)
		}
	}
	return names
}

// hasAddedUsers reports whether the jail has a person that the image did not bring.
func hasAddedUsers(image, jail []passwd.Entry) bool {
	return slices.ContainsFunc(jail, func(u passwd.Entry) bool {
		return mayHaveFiles(u) && !slices.ContainsFunc(image, func(other passwd.Entry) bool { return other.Name == u.Name })
	})
}
