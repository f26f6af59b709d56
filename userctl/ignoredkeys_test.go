package userctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"sagent/sshd"
	"sagent/sshd/keys"
)

func TestIgnoredKeys(t *testing.T) {
	pair, err := keys.Generate(keys.Ed25519, "laptop")
	check(t, err)
	usual := sshd.KeyRules{Files: []string{".ssh/authorized_keys"}, StrictModes: true, PrivateGroups: true}
	at := func(files ...string) sshd.KeyRules { return sshd.KeyRules{Files: files} }
	const file = "home/ann/.ssh/authorized_keys"
	for _, c := range []struct {
		rules         sshd.KeyRules
		path          string
		mode          fs.FileMode
		members, want string
	}{
		{usual, "home", 0o777, "", ""},
		{usual, "home/ann", 0o757, "", "others can write to /home/ann false"},
		{usual, file, 0o606, "", "others can write to /" + file + " false"},
		{usual, "home/ann/.ssh", 0o770, "ann", ""},
		{usual, "home/ann/.ssh", 0o770, "bob", "others can write to /home/ann/.ssh false"},
		{sshd.KeyRules{StrictModes: true}, "home/ann", 0o770, "", "others can write to /home/ann false"},
		{usual, file, 0, "", "the user cannot read /" + file + " false"},
		{at("%h/.ssh/authorized_*"), "home/ann", 0o777, "", ""},
		{at("/mnt/jail/home/%u/.ssh/authorized_keys"), file, 0o600, "", ""},
		{at("none"), file, 0o600, "", "its AuthorizedKeysFile is none false"},
		{at("/keys/%U"), file, 0o600, "", "its AuthorizedKeysFile is /keys/%U false"},
		{at("/keys/%u"), file, 0o600, "", "its AuthorizedKeysFile is /keys/%u true"},
	} {
		root := newRoot(t, map[string]string{
			"etc/passwd": fmt.Sprintf("ann:x:%d:%d::/home/ann:/bin/sh\n", ownUID, ownGID), "etc/group": fmt.Sprintf("ann:x:%d:%s\n", ownGID, c.members),
			"etc/login.defs": "UID_MIN 1\n", file: pair.Public.String() + "\n", "keys/ann": "",
		})
		for name := file; name != "home"; name = filepath.Dir(name) {
			check(t, os.Chown(filepath.Join(root, name), ownUID, ownGID))
		}
		check(t, errors.Join(os.Chmod(root, 0o755), os.Chmod(filepath.Join(root, c.path), c.mode)))
		found, err := Manager{Root: root}.IgnoredKeys(t.Context(), c.rules, "ann")
		got := ""
		for _, k := range found {
			got += fmt.Sprint(k.Cause, " ", k.OtherFile)
		}
		if got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
