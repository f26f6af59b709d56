package userctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"sagent/internal/hint"
	"sagent/internal/textfile"
	"sagent/userctl/internal/accounts"
)

// explain gives a failure of the file system its next step.
func explain(err error) error {
	switch {
	case err == nil, hint.Of(err) != "":
		return err
	case accounts.IsFull(err):
		return hint.With(err, "make room on that volume, and try again")
	case errors.Is(err, fs.ErrPermission):
		return hint.With(err, hint.ForPermission())
	case errors.Is(err, syscall.EROFS):
		return hint.With(err, "mount that volume read-write")
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP), errors.Is(err, textfile.ErrNotRegular):
		return hint.With(err, "move away what is there, or name another path")
	case errors.Is(err, syscall.ENAMETOOLONG):
		return hint.With(err, "use a shorter name")
	case errors.Is(err, context.Canceled):
		return hint.With(fmt.Errorf("it was interrupted, and nothing has changed: %w", err), "run it again")
	}
	return hint.With(err, "check that path and its volume, and try again")
}
