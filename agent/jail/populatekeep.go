package jail

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/internal/textfile"
)

// sitePaths belong to the site and its users. Where a jail has one, a copy
// changes nothing in it: even a file that is only added could grant sudo or a login.
var sitePaths = []string{
	"home", "opt/soperator-home", "root",
	"etc/passwd", "etc/passwd-", "etc/group", "etc/group-", "etc/shadow", "etc/shadow-", "etc/gshadow", "etc/gshadow-",
	"etc/subuid", "etc/subuid-", "etc/subgid", "etc/subgid-", "etc/security/opasswd", "etc/.pwd.lock",
	"etc/sudoers", "etc/sudoers.d", "etc/ssh",
	"etc/hosts", "etc/resolv.conf", // replacing these would drop every pod's mounts on them
}

// keeping sorts the site's paths into those that the jail has, which are kept,
// and those that this copy adds. begun are the ones that a cut-off copy was adding.
func (p *population) keeping(kind copyKind, begun []string) (kept, adding []string, err error) {
	users, err := readUsers(p.To)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Concat(sitePaths, p.Keep)
	// A passwd that a fill brought says nothing about whose files are here.
	if !slices.Contains(begun, "etc/passwd") {
		for _, u := range users {
			if u.isPerson() {
				names = append(names, u.home)
			}
		}
	}
	for _, name := range names {
		if name = strings.TrimPrefix(path.Clean("/"+name), "/"); name == "" {
			continue
		}
		found, err := p.holds(kind, name)
		switch {
		case err != nil:
			return nil, nil, err
		case found && !slices.Contains(begun, name):
			kept = append(kept, name)
		case kind == filling || isDirIn(p.From, name): // a refresh adds a file whole or not at all
			adding = append(adding, name)
		}
	}
	slices.Sort(kept)
	return slices.Compact(kept), adding, nil
}

// holds reports whether the jail has something of its own under name. Before a
// fill, an empty directory is only a mount point that a runtime made.
func (p *population) holds(kind copyKind, name string) (bool, error) {
	at, err := lastLink(p.To, name)
	if err != nil {
		return false, err
	}
	info, err := os.Lstat(at)
	if err != nil {
		return has(p.To, name)
	}
	if kind == filling && info.IsDir() {
		empty, _ := isEmptyDir(at) // what cannot be read is kept
		return !empty, nil
	}
	return true, nil
}

// lastLink resolves name inside root, all but its last part.
func lastLink(root, name string) (string, error) {
	dir, err := securejoin.SecureJoin(root, path.Dir(name))
	return filepath.Join(dir, path.Base(name)), err
}

func isDirIn(root, name string) bool {
	at, _ := securejoin.SecureJoin(root, name) // the copy reports a source that cannot be read
	info, err := os.Lstat(at)
	return err == nil && info.IsDir()
}

// spellings returns name, and where its symlinks lead inside root.
func spellings(root, name string) []string {
	all := []string{name}
	for _, resolve := range []func(root, name string) (string, error){lastLink, securejoin.SecureJoin} {
		if at, err := resolve(root, name); err == nil {
			if other, err := filepath.Rel(root, at); err == nil && other != "." {
				all = append(all, other)
			}
		}
	}
	return all
}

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
