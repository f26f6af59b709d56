package userctl

import (
	"fmt"
	"path"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/homes"
)

// lots knows which paths are spoken for.
type lots struct {
	passwd *accounts.Table
	doomed func(home string) bool
	owners map[string]string // by home; made on first use
	// planned has the real path of each new home, and of each directory that is made above one.
	planned map[string]lot
	// removed has the uids of the ledger's users who have no account; it is made on first use.
	removed map[int]bool
	// refused says of a home why its former user's keys could not be set aside.
	refused map[string]error
}

type lot struct {
	user   string
	isHome bool
}

func (l *lots) check(a Account, site homes.Site) error {
	if l.owners == nil {
		l.owners, l.planned = map[string]string{}, map[string]lot{}
		for row := range l.passwd.Rows() {
			l.owners[path.Clean(row.Field(accounts.HomeField))] = row[0]
		}
	}
	const another = "choose another home"
	if owner := l.owners[a.Home]; owner != "" && owner != a.Name {
		return hint.With(fmt.Errorf("%s is the home of '%s'", a.Home, owner), another)
	} else if l.doomed(a.Home) {
		return hint.With(fmt.Errorf("%s is being deleted", a.Home), "finish that with `sagent user recover`, or "+another)
	}
	for at := site.Location; at.Missing > 0; at = at.Parent() {
		if other, ok := l.planned[at.String()]; ok && (other.isHome || at.Missing == site.Missing) {
			return hint.With(fmt.Errorf("%s overlaps the new home of '%s'", a.Home, other.user), another)
		}
	}
	return nil
}

func (l *lots) take(t homes.Task, site homes.Site) {
	l.owners[t.Path] = t.User
	for at := site.Location; at.Missing > 0; at = at.Parent() {
		l.planned[at.String()] = lot{t.User, at.Missing == site.Missing}
	}
}
