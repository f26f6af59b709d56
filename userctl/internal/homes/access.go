package homes

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
)

// access is the way in which a home is entered.
type access struct {
	root *disk.Dir
	path string // the home's, below the root
	uid  int
	// asOwner is set while the thread has the owner's rights and no others. Only then are their links followed.
	asOwner bool
}

// GroupsIn looks users' groups up in the account files, as they are when it is first asked.
func GroupsIn(files *accounts.Files) disk.Groups {
	byUID := sync.OnceValue(func() map[int][]int {
		byName, all := map[string][]int{}, map[int][]int{}
		for row := range files.Group.Rows() {
			for _, user := range row.List(accounts.MembersField) {
				if gid := row.ID(accounts.IDField); gid >= 0 {
					byName[user] = append(byName[user], gid)
				}
			}
		}
		for row := range files.Passwd.Rows() {
			if uid, gid := row.ID(accounts.IDField), row.ID(accounts.GIDField); gid >= 0 && all[uid] == nil {
				all[uid] = append([]int{gid}, byName[row[0]]...)
			}
		}
		return all
	})
	return func(uid int) []int { return byUID()[uid] }
}

// errUnsafe marks what root leaves alone in a home, since the user could have made it lead anywhere.
var errUnsafe = errors.New("is not safe for root to use")

// asOwnerOrRoot runs do as the home's owner. Where the owner is refused, as by a
// ~/.ssh that root has made, it runs do again with the caller's rights.
func asOwnerOrRoot(root *disk.Dir, path string, uid, gid int, do func(access) error) error {
	refusal := root.As(uid, gid, func() error { return do(access{root, path, uid, true}) })
	if errors.Is(refusal, disk.ErrCannotActAs) {
		return do(access{root, path, uid, false})
	} else if !errors.Is(refusal, fs.ErrPermission) {
		return refusal
	}
	err := do(access{root, path, uid, false})
	if errors.Is(err, fs.ErrPermission) {
		return hint.With(refusal, "give the user access to that path, or move it away; `lsattr` shows whether it is immutable")
	}
	return err
}

// inHome is asOwnerOrRoot for work in the task's home, which it opens.
func (t Task) inHome(root *disk.Dir, do func(a access, home *disk.Dir, info disk.Info) error) error {
	return asOwnerOrRoot(root, t.Path, t.UID, t.GID, func(a access) error {
		home, info, err := a.openHome()
		if err != nil {
			return err
		}
		defer home.Close()
		return do(a, home, info)
	})
}

func (a access) resolve() (disk.Location, error) {
	if a.asOwner {
		return a.root.Follow(a.path)
	}
	return a.root.Resolve(a.path)
}

// openHome opens the home, whoever owns it.
func (a access) openHome() (*disk.Dir, disk.Info, error) {
	at, err := a.resolve()
	if err != nil {
		return nil, disk.Info{}, err
	}
	home, err := at.Enter()
	if err != nil {
		return nil, disk.Info{}, err
	}
	info, err := home.Stat("")
	if err != nil {
		home.Close()
		return nil, info, err
	}
	return home, info, nil
}

func openDir(root *disk.Dir, path string) (*disk.Dir, error) {
	dir, _, err := access{root: root, path: path}.openHome()
	return dir, err
}

func inTheWay(path, want string) error {
	return hint.With(fmt.Errorf("%s is not %s", path, want), "move it away and try again")
}

func unsafeForRoot(path, why string) error {
	return hint.With(fmt.Errorf("%s %s, and so %w", path, why, errUnsafe), "move it away and try again")
}

// linkToOthers does not suggest chown, since the user chose where the link leads.
func linkToOthers(link string, uid int) error {
	return hint.With(fmt.Errorf("%s is a link to something of uid %d, not of the user", link, uid), "move the link away and try again")
}

func notTheirs(path string, uid int) error {
	return hint.With(fmt.Errorf("%s belongs to uid %d, not to the user", path, uid), "chown it, if it is meant to be the user's")
}
