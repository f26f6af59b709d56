package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"

	"sagent/internal/textfile"
)

const (
	// sharedName is also a program of PostgreSQL's, which has the first right to it.
	sharedName = "createuser"
	sharedLink = "/usr/bin/" + sharedName
)

// postgresElsewhere is where PostgreSQL may be with no link in /usr/bin. People
// add these to the end of their PATH, where our link would hide them.
var postgresElsewhere = []string{"usr/local/pgsql/bin", "usr/pgsql-*/bin", "usr/lib/postgresql/*/bin"}

// FinishPackage makes the links named createuser. A package cannot own them, or it
// would conflict with PostgreSQL's.
func FinishPackage(root string) ([]Change, error) {
	in := &installer{root: root}
	const ours = Dir + "/" + sharedName
	if other := in.otherCreateuser(); other != "" {
		return in.result(errors.Join(in.skipLink(sharedLink, other), in.skipLink(ours, other)))
	}
	// By way of /usr/bin, so that it cannot hide a PostgreSQL that comes later: the .rpm is not told of that.
	return in.result(errors.Join(in.link(sharedLink, Binary), in.link(ours, sharedLink)))
}

// otherCreateuser returns the path of another program of that name, or "".
func (in *installer) otherCreateuser() string {
	if in.sharedLinkIsTaken() {
		return sharedLink
	}
	for _, dir := range postgresElsewhere {
		if found, _ := fs.Glob(os.DirFS(in.root), dir+"/"+sharedName); found != nil { // the patterns are sound
			return "/" + found[0]
		}
	}
	return ""
}

// sharedLinkIsTaken knows Soperator's program and ours by the word "soperator" in them or in their link.
func (in *installer) sharedLinkIsTaken() bool {
	at, err := in.locate(sharedLink)
	if err != nil {
		return false
	}
	if target, err := os.Readlink(at); err == nil {
		return !strings.Contains(target, "soperator")
	}
	text, err := textfile.ReadFile(at, 1<<20)
	return !errors.Is(err, fs.ErrNotExist) && !bytes.Contains(text, []byte("soperator"))
}

// skipLink leaves a name to the other program, and takes back a link made before that came.
func (in *installer) skipLink(link, other string) error {
	in.changes = append(in.changes, Change{Path: link, Skipped: other + " is another program; use soperator-createuser"})
	at, err := in.locate(link)
	if err != nil || in.dryRun {
		return err
	}
	switch target, _ := os.Readlink(at); target { // not a link: not ours
	case "sagent", Binary, sharedLink:
		return os.Remove(at)
	}
	return nil
}
