package userctl

import (
	"context"
	"fmt"
	"path"
	"strconv"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
	"sagent/userctl/internal/homes"
	"sagent/userctl/internal/journal"
)

// Lookup returns the name, ids, home and shell of a local account, or nil.
func Lookup(root, name string) (*Account, error) {
	s, err := Manager{Root: root}.readSnapshot()
	if err != nil {
		return nil, err
	}
	defer s.close()
	return accountOf(s.files.Passwd.Find(name)), nil
}

// SetServiceUID gives a service account that uid, and creates the account if
// it is missing. It changes the owner of no file, and runs no program. It
// refuses a uid that is somebody else's, and an account that a person can log in to.
func SetServiceUID(root, name string, uid int) (*Account, error) {
	r := Request{Name: name, UID: &uid, System: true}
	if err := r.Validate(); err != nil {
		return nil, err
	}
	dir, err := disk.Open(root, nil)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	w, err := journal.Begin(context.Background(), dir, nil)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	err = w.Commit(context.Background(), func() (_, _ []homes.Task, err error) {
		return nil, nil, newDraft(dir, w.Files, policy{}, nil, nil).setServiceUID(r)
	})
	if err != nil {
		return nil, err
	}
	return accountOf(w.Files.Passwd.Find(name)), nil
}

func (d *draft) setServiceUID(r Request) error {
	if other := d.files.Passwd.NameOf(*r.UID); other != "" && other != r.Name {
		return hint.With(fmt.Errorf("the uid %d belongs to '%s'", *r.UID, other),
			"give that account another uid, since it could read the Slurm key")
	}
	row := d.files.Passwd.Find(r.Name)
	switch a := accountOf(row); {
	case a == nil:
		d.addEntries(Account{Name: r.Name, UID: *r.UID, GID: nogroupGID, Home: noHome, Shell: noShell}, r)
		d.writeMemberships()
	case a.UID == 0 || (defaultPolicy().users.has(a.UID) && path.Base(a.Shell) != "nologin" && path.Base(a.Shell) != "false"):
		return hint.With(fmt.Errorf("'%s' is not a service account, so its uid stays %d", r.Name, a.UID),
			"change it with usermod if that is really meant")
	default:
		d.files.Passwd.Put(row.With(accounts.IDField, strconv.Itoa(*r.UID))...)
	}
	return nil
}
