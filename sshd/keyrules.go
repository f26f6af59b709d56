package sshd

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"sagent/internal/sshconfig"
)

// KeyRules say where sshd looks for a user's keys, and which files it distrusts.
type KeyRules struct {
	// Files is AuthorizedKeysFile. It is nil where that is not known, as when it depends on who logs in.
	Files       []string `json:"files"`
	StrictModes bool     `json:"strict_modes"`
	// PrivateGroups means that a group of the user alone may write, as Debian's sshd allows.
	PrivateGroups bool `json:"private_groups"`
	// OtherSources means that a command or a certificate authority may let people in too.
	OtherSources bool `json:"other_sources"`
}

// KeyRules takes the output of `sshd -T` for this config.
func (c *Config) KeyRules(effectiveConfig string) KeyRules {
	r := parseKeyRules(effectiveConfig)
	if c.keyFilesVary {
		r.Files = nil
	}
	return r
}

func parseKeyRules(effectiveConfig string) (r KeyRules) {
	for line := range strings.Lines(effectiveConfig) {
		switch keyword, values := sshconfig.SplitLine(strings.TrimSpace(line)); {
		case len(values) == 0:
		case keyword == "authorizedkeysfile":
			r.Files = values
		case keyword == "strictmodes":
			r.StrictModes = values[0] == "yes"
		case keyword == "authorizedkeyscommand" || keyword == "trustedusercakeys":
			r.OtherSources = r.OtherSources || values[0] != "none"
		}
	}
	return r
}

// concernsUsers reports whether a Match block may hold for somebody other than root.
func concernsUsers(criteria []string) bool {
	return criteria != nil && (len(criteria) < 2 || !strings.EqualFold(criteria[0], "user") || criteria[1] != "root")
}

// FilesOf returns the absolute paths of Files for one user. From OpenSSH 10.0 they may have wildcards.
func (r KeyRules) FilesOf(name string, uid int, home string) (files []string) {
	tokens := strings.NewReplacer("%%", "%", "%h", home, "%u", name, "%U", strconv.Itoa(uid))
	for _, file := range slices.DeleteFunc(slices.Clone(r.Files), func(file string) bool { return strings.EqualFold(file, "none") }) {
		if file = tokens.Replace(file); !path.IsAbs(file) {
			file = home + "/" + file
		}
		files = append(files, path.Clean(file))
	}
	return files
}
