package userctl

import (
	"fmt"
	"path"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/homes"
)

// homeReservations knows which paths are spoken for.
type homeReservations struct {
	passwd       *accounts.Table
	beingDeleted func(home string) bool
	owners       map[string]string // by home; made on first use
	// planned has the real path of each new home, and of each directory that is made above one.
	planned map[string]reservedPath
	// removed has the uids of the ledger's users who have no account; it is made on first use.
	removed map[int]bool
	// refused says of a home why its former user's keys could not be set aside.
	refused map[string]error
}

type reservedPath struct {
	user   string
	isHome bool
}

func (l *homeReservations) check(a Account, site homes.Site) error {
	if l.owners == nil {
		l.owners, l.planned = map[string]string{}, map[string]reservedPath{}
		for row := range l.passwd.Rows() {
			l.owners[path.Clean(row.Field(accounts.HomeField))] = row[0]
		}
	}
	const another = "choose another home"
	if owner := l.owners[a.Home]; owner != "" && owner != a.Name {
		return hint.With(fmt.Errorf("%s is the home of '%s'", a.Home, owner), another)
	} else if l.beingDeleted(a.Home) {
		return hint.With(fmt.Errorf("%s is being deleted", a.Home), "finish that with `sagent user recover`, or "+another)
	}
	for at := site.Location; at.Missing > 0; at = at.Parent() {
		if other, ok := l.planned[at.String()]; ok && (other.isHome || at.Missing == site.Missing) {
			return hint.With(fmt.Errorf("%s overlaps the new home of '%s'", a.Home, other.user), another)
		}
	}
	return nil
}

func (l *homeReservations) take(t homes.Task, site homes.Site) {
	l.owners[t.Path] = t.User
	for at := site.Location; at.Missing > 0; at = at.Parent() {
		l.planned[at.String()] = reservedPath{t.User, at.Missing == site.Missing}
	}
}
