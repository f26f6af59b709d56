// Package hint attaches the next step to an error.
package hint

import (
	"errors"
	"os"
)

type hinted struct {
	error
	next string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err together with what the reader should do about it.
func With(err error, next string) error {
	return hinted{err, next}
}

// Of returns the outermost hint in err's chain, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.next
}

// Text is err's message, with its hint on a line below.
func Text(err error) string {
	if next := Of(err); next != "" {
		return err.Error() + "\nhint: " + next
	}
	return err.Error()
}

// ForPermission is the next step after a refusal by a file system.
func ForPermission() string {
	if os.Geteuid() != 0 {
		return "run it as root"
	}
	return "the volume refuses root; on NFS, export it with no_root_squash"
}
