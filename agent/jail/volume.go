package jail

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/lifecycle"
	"sagent/agent/jail/internal/treecopy"
	"sagent/internal/hint"
	"sagent/internal/paths"
	"sagent/internal/textfile"
)

const populatePoll = 100 * time.Millisecond

func (p *population) checkSource() error {
	empty, err := jailfs.IsEmptyDir(p.From)
	if empty {
		err = errors.New(p.From + " is empty")
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot read the source: %w", textfile.Plain(err)), "--from names a root file system: the directory with etc and usr in it")
	}
	return nil
}

func (p *population) awaitVolume(ctx context.Context) error {
	deadline := time.Now().Add(p.Wait)
	for said := ""; ; {
		lack, next := "", ""
		switch info, err := os.Stat(p.To); {
		case errors.Is(err, fs.ErrNotExist):
			lack, next = "does not exist", "mount the volume there, or make the directory"
		case err != nil:
			return err
		case !info.IsDir():
			return hint.With(errors.New(p.To+" is not a directory"), "--to names the top of the jail's volume")
		case p.Mounted && !treecopy.IsMountPoint(p.To):
			lack, next = "is not a mount point", "mount the volume there, or pass --require-mount=false"
		default:
			return p.checkOverlap()
		}
		if !time.Now().Before(deadline) {
			return hint.With(fmt.Errorf("after %s, %s still %s", p.Wait, p.To, lack), next)
		}
		if said != lack {
			said = lack
			p.Progress(fmt.Sprintf("Waiting up to %s for the volume: %s %s.", p.Wait, p.To, lack))
		}
		if !lifecycle.Sleep(ctx, populatePoll) {
			return context.Cause(ctx)
		}
	}
}

// checkOverlap refuses a copy that would read its own output. A volume that is
// mounted in the source is no overlap, since the copy does not go into mounts.
func (p *population) checkOverlap() error {
	if within(p.From, p.To, false) || within(p.To, p.From, true) {
		return hint.With(fmt.Errorf("%s and %s overlap", p.From, p.To), "give --from and --to directories of which neither holds the other")
	}
	return nil
}

// within reports whether dir is outer or lies below it.
func within(dir, outer string, sameMount bool) bool {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for ; err == nil; dir = filepath.Dir(dir) {
		if paths.Same(dir, outer) {
			return true
		}
		if dir == "/" || sameMount && treecopy.IsMountPoint(dir) {
			break
		}
	}
	return false
}

// fixRootMode gives the jail's top the owner and mode that sshd demands of a ChrootDirectory.
func (p *population) fixRootMode() {
	var top unix.Stat_t
	if unix.Stat(p.To, &top) == nil && top.Uid != 0 {
		_ = os.Chown(p.To, 0, -1) // the copy has said so if owners are refused
	}
	if top.Mode&^unix.S_IFMT == 0o755 {
		return
	}
	if err := os.Chmod(p.To, 0o755); err != nil {
		p.warn(fmt.Sprintf("cannot set mode 0755: %v; set it on the file server", textfile.Plain(err)))
	}
}
