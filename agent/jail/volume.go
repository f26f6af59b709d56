package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sagent/agent/jail/internal/treecopy"
	"sagent/internal/hint"
	"sagent/internal/textfile"
)

const populatePoll = 100 * time.Millisecond

func (p *population) checkSource() error {
	empty, err := isEmptyDir(p.From)
	if empty {
		err = errors.New(p.From + " is empty")
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot read the source: %w", textfile.Plain(err)), "--from names a root file system: the directory with etc and usr in it")
	}
	return nil
}

func isEmptyDir(dir string) (bool, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if _, err = f.Readdirnames(1); errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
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
			return p.checkApart()
		}
		if !time.Now().Before(deadline) {
			return hint.With(fmt.Errorf("after %s, %s still %s", p.Wait, p.To, lack), next)
		}
		if said != lack {
			said = lack
			p.Progress(fmt.Sprintf("Waiting up to %s for the volume: %s %s.", p.Wait, p.To, lack))
		}
		if err := pollPause(ctx); err != nil {
			return err
		}
	}
}

func pollPause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(populatePoll):
		return nil
	}
}

// checkApart refuses a copy that would feed on itself. A volume that is
// mounted in the source is apart, since the copy does not go into mounts.
func (p *population) checkApart() error {
	if within(p.From, p.To, false) || within(p.To, p.From, true) {
		return hint.With(fmt.Errorf("%s and %s overlap", p.From, p.To), "give --from and --to directories of which neither holds the other")
	}
	return nil
}

// within reports whether dir is outer or lies below it.
func within(dir, outer string, sameMount bool) bool {
	want, wantErr := os.Stat(outer)
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for ; err == nil && wantErr == nil; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, want) {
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
