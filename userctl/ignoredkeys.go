package userctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sagent/sshd"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
)

// IgnoredKeys is an authorized_keys that sshd will not use.
type IgnoredKeys struct {
	User, Cause, Fix string
	// OtherFile means that sshd has another file of keys for the user.
	OtherFile bool
}

func (k IgnoredKeys) String() string {
	return fmt.Sprintf("sshd ignores the keys of '%s', since %s", k.User, k.Cause)
}

// IgnoredKeys looks at the user with this name, or for "" at all people who are not locked. It
// leaves out those who have no key of their own. When ctx ends, it returns what it has found so far.
func (m Manager) IgnoredKeys(ctx context.Context, rules sshd.KeyRules, name string) (all []IgnoredKeys, err error) {
	err = m.eachUser(func(s snapshot, _ policy, u User) {
		letIn := !u.System && (u.Locked == nil || !*u.Locked)
		if ctx.Err() != nil || isNoHome(u.Home) || u.Name != name && (name != "" || !letIn) {
			return
		}
		found := IgnoredKeys{User: u.Name}
		// As sshd does. A caller who may not do that learns nothing.
		_ = s.root.As(u.UID, u.GID, func() error {
			found.Cause, found.Fix = s.whyIgnored(rules, u)
			return nil
		})
		if found.Cause == "" {
			return
		}
		if u = s.withKeys(u); u.KeyError != nil || slices.ContainsFunc(u.Keys, func(k Key) bool { return k.Origin != "internal" }) {
			found.OtherFile = s.hasOtherKeyFile(rules, u)
			all = append(all, found)
		}
	})
	return all, errors.Join(err, ctx.Err())
}

func keyFileOf(u User) string { return path.Join(u.Home, ".ssh/authorized_keys") }

// whyIgnored follows auth_openfile and safe_path of OpenSSH. It returns "" where there is no such file.
func (s snapshot) whyIgnored(rules sshd.KeyRules, u User) (cause, fix string) {
	own := keyFileOf(u)
	at, err := s.root.Follow(own)
	if err == nil && !at.IsRoot() && at.Missing == 0 {
		var file *disk.File
		if file, err = s.root.OpenFile(at.String()[1:]); err == nil {
			file.Close()
		}
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "the user cannot read " + own, "give " + u.Home + ", its .ssh and that file to " + u.Name
	case err != nil || at.Missing > 0:
		return "", ""
	case rules.Files != nil && !slices.ContainsFunc(rules.FilesOf(u.Name, u.UID, u.Home), func(file string) bool { return s.leadsTo(file, own, at) }):
		return "its AuthorizedKeysFile is " + strings.Join(rules.Files, " "), "add .ssh/authorized_keys to AuthorizedKeysFile in sshd's config"
	case !rules.StrictModes:
		return "", ""
	}
	home, _ := s.root.Follow(u.Home) // the file's path has just led through it
	for ; ; at = at.Parent() {
		switch info, err := s.root.Stat(at.String()[1:]); {
		case err != nil:
			return "", ""
		case info.UID != 0 && info.UID != u.UID:
			return fmt.Sprintf("%s belongs to uid %d", at, info.UID), "give it to " + u.Name + " or to root"
		case info.Mode&0o002 != 0, info.Mode&0o020 != 0 && (!rules.PrivateGroups || !s.isAloneIn(info.GID, u)):
			return "others can write to " + at.String(), "take that away with chmod go-w"
		case at.IsRoot() || at.String() == home.String():
			return "", ""
		}
	}
}

// leadsTo also takes a path with a prefix, since sshd may have the accounts' root elsewhere, as it has a jail.
func (s snapshot) leadsTo(pattern, own string, at disk.Location) bool {
	if matches, _ := path.Match(pattern, own); matches || strings.HasSuffix(pattern, own) {
		return true
	}
	other, err := s.root.Follow(pattern)
	return err == nil && other.String() == at.String()
}

// isAloneIn reports whether a group has the user and nobody else.
func (s snapshot) isAloneIn(gid int, u User) bool {
	var members []string
	for row := range s.files.Group.Rows() {
		if row.ID(accounts.IDField) == gid {
			members = append(members, row.List(accounts.MembersField)...)
		}
	}
	for row := range s.files.Passwd.Rows() {
		if row.ID(accounts.GIDField) == gid {
			members = append(members, row[0])
		}
	}
	return slices.Equal(slices.Compact(members), []string{u.Name})
}

// hasOtherKeyFile also looks outside the accounts' root, where the sshd of a jail has its own /etc.
func (s snapshot) hasOtherKeyFile(rules sshd.KeyRules, u User) bool {
	return slices.ContainsFunc(rules.FilesOf(u.Name, u.UID, u.Home), func(file string) bool {
		inside, _ := filepath.Glob(s.root.Path(file)) // a bad pattern matches nothing
		outside, _ := filepath.Glob(file)
		return file != keyFileOf(u) && len(inside)+len(outside) > 0
	})
}
