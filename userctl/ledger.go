package userctl

import (
	"strconv"
	"strings"

	"sagent/sshd/keys"
	"sagent/userctl/internal/accounts"
)

// standing is a managed user's state in their source: the ledger's STANDING field.
type standing string

const (
	listed  standing = ""
	dropped standing = "dropped" // the file no longer has the user
	pruned  standing = "pruned"  // the source has locked them
	// inactiveText is stored in place of pruned if the team file lists the user as not active.
	inactiveText = "inactive"
)

// ledgerEntry is what sagent remembers about a user: NAME:UID:SOURCE:STANDING:GROUPS:KEYS:EXPIRY.
// The entry of a user who is gone keeps their uid from being given to another.
type ledgerEntry struct {
	name     string
	uid      int
	source   string // "" for a user that no file manages
	standing standing
	// groups and keys are those that the source has granted. A key is its fingerprint.
	groups, keys []string
	// expiry is the day on which the account was to expire before it was locked.
	expiry string
	// inactive counts only beside pruned.
	inactive bool
}

func (e ledgerEntry) isInactive() bool { return e.standing == pruned && e.inactive }

func parseEntry(row accounts.Row) ledgerEntry {
	e := ledgerEntry{row.Field(0), row.ID(1), row.Field(2), standing(row.Field(3)), row.List(4), row.List(5), row.Field(6), false}
	if e.standing == inactiveText {
		e.standing, e.inactive = pruned, true
	}
	for i := range e.keys {
		e.keys[i] = keys.FingerprintPrefix + e.keys[i]
	}
	return e
}

// entryOf ignores what was noted about an earlier account of the same name.
func entryOf(files *accounts.Files, a *Account) ledgerEntry {
	if e := parseEntry(files.Ledger.Find(a.Name)); e.uid == a.UID {
		return e
	}
	return ledgerEntry{name: a.Name, uid: a.UID}
}

func (e ledgerEntry) row() accounts.Row {
	granted := strings.ReplaceAll(strings.Join(e.keys, ","), keys.FingerprintPrefix, "")
	if e.isInactive() {
		e.standing = inactiveText
	}
	return accounts.Row{e.name, strconv.Itoa(e.uid), e.source, string(e.standing), strings.Join(e.groups, ","), granted, e.expiry}
}

// remember stores an existing user's entry, if it says anything.
func (d *draft) remember(e ledgerEntry) {
	if e.source == "" && e.expiry == "" {
		d.files.Ledger.Delete(e.name)
	} else {
		d.files.Ledger.Put(e.row()...)
	}
}
