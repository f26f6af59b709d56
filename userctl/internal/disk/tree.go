package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrMount marks a mount that RemoveTree left alone, with the directories above it.
var ErrMount = errors.New("is a mount")

// RemoveTree removes name and all below it, if it is there. It follows no link
// and enters no mount, not even a bind mount of the same file system. It goes
// on after an error, and returns the first.
func (d *Dir) RemoveTree(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := d.Remove(name); errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%s %w", d.Path(name), ErrMount)
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	}
	sub, err := d.Sub(name)
	if err != nil {
		return unlessAbsent(err)
	}
	defer sub.Close()
	return d.RemoveOpenTree(ctx, name, sub)
}

// RemoveOpenTree is RemoveTree for a directory that is open already. If name
// has come to be another directory since, that one keeps all that it holds.
func (d *Dir) RemoveOpenTree(ctx context.Context, name string, sub *Dir) error {
	outer, outerErr := d.mountID()
	inner, innerErr := sub.mountID()
	if err := cmp.Or(outerErr, innerErr); err != nil {
		return err
	} else if inner != outer {
		return fmt.Errorf("%s %w", d.Path(name), ErrMount)
	}
	names, err := sub.Names()
	for _, entry := range names {
		err = cmp.Or(err, sub.RemoveTree(ctx, entry))
	}
	if err != nil {
		return unlessAbsent(err)
	}
	return d.RemoveDir(name)
}

// mountID tells mounts apart, which the device number does not.
func (d *Dir) mountID() (uint64, error) {
	var stat unix.Statx_t
	if unix.Statx(d.fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat) == nil && stat.Mask&unix.STATX_MNT_ID != 0 {
		return stat.Mnt_id, nil
	}
	// Before Linux 5.8 only /proc knows.
	text, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(d.fd))
	for line := range strings.Lines(string(text)) {
		if id, ok := strings.CutPrefix(line, "mnt_id:"); ok {
			return strconv.ParseUint(strings.TrimSpace(id), 10, 64)
		}
	}
	return 0, fmt.Errorf("cannot tell whether %s is a mount, since /proc is missing", d.path)
}
