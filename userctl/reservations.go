package userctl

import (
	"fmt"
	"path"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/homes"
)

// homeReservations tracks which paths are homes, or are planned as homes.
type homeReservations struct {
	passwd       *accounts.Table
	beingDeleted func(home string) bool
	owners       map[string]string // by home; made on first use
	// planned has the real path of each new home, and of each directory that is made above one.
	planned map[string]reservedPath
	// removed has the uids of the ledger's users who have no account; it is made on first use.
	removed map[int]bool
	// refused says, by home, why it could not be made, or its former user's keys set aside.
	refused map[string]error
}

type reservedPath struct {
	user   string
	isHome bool
}

func (r *homeReservations) check(a Account, site homes.Site) error {
	if r.owners == nil {
		r.owners, r.planned = map[string]string{}, map[string]reservedPath{}
		for row := range r.passwd.Rows() {
			r.owners[path.Clean(row.Field(accounts.HomeField))] = row[0]
		}
	}
	const another = "choose another home"
	if owner := r.owners[a.Home]; owner != "" && owner != a.Name {
		return hint.With(fmt.Errorf("%s is the home of '%s'", a.Home, owner), another)
	} else if r.beingDeleted(a.Home) {
		return hint.With(fmt.Errorf("%s is being deleted", a.Home), "finish that with `sagent user recover`, or "+another)
	}
	for at := site.Location; at.Missing > 0; at = at.Parent() {
		if other, ok := r.planned[at.String()]; ok && (other.isHome || at.Missing == site.Missing) {
			return hint.With(fmt.Errorf("%s overlaps the new home of '%s'", a.Home, other.user), another)
		}
	}
	return nil
}

func (r *homeReservations) take(t homes.Task, site homes.Site) {
	r.owners[t.Path] = t.User
	for at := site.Location; at.Missing > 0; at = at.Parent() {
		r.planned[at.String()] = reservedPath{t.User, at.Missing == site.Missing}
	}
}
