package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
)

// maxTeamSize has room for any team file.
const maxTeamSize = 64 << 20

// keepFallback copies the file that was just applied, unless it has changed since.
func (w *teamWatch) keepFallback(applied fileVersion) {
	text, err := textfile.ReadFile(w.File, maxTeamSize)
	if versionOf(w.File) != applied {
		return
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(w.Fallback), 0o700)
	}
	if err == nil {
		err = atomicfile.Write(w.Fallback, text, atomicfile.Options{Mode: 0o600})
	}
	if err != nil {
		// An older copy could bring back a key that has been taken away.
		_ = os.Remove(w.Fallback)
		w.log.Warn("users: cannot keep a copy of the team file: "+textfile.Plain(err).Error(), "hint", "put --users-fallback on a volume that root can write to")
	}
}

// applyFallback gives a pod that starts with a bad team file the accounts of the last good one.
func (w *teamWatch) applyFallback(ctx context.Context) (done bool) {
	text, err := readOwnFile(w.Fallback)
	if errors.Is(err, fs.ErrNotExist) {
		return true
	}
	// The child reads a copy, which nobody can swap after the check.
	checked := filepath.Join(stateDir, "team"+filepath.Ext(w.Fallback))
	if err == nil {
		err = atomicfile.Write(checked, text, atomicfile.Options{Mode: 0o600, Volatile: true})
	}
	if err != nil {
		w.log.Error("users: cannot use the last good team file: "+textfile.Plain(err).Error(), "hint", "correct "+w.File)
		return true
	}
	defer os.Remove(checked)
	if run := w.run(ctx, w.applyArgs(checked)...); run.failure != "" {
		w.log.Error("users: the last good team file fails too: "+run.failure, "hint", run.hint)
		return false
	}
	w.log.Warn("users: applied the last good team file, " + w.Fallback)
	return true
}

// readOwnFile refuses what another user could have put there, since a team file can grant sudo.
func readOwnFile(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(f.Fd()), &stat); err != nil {
		return nil, err
	}
	if stat.Mode != syscall.S_IFREG|0o600 || int(stat.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s is not a plain file of root's with mode 0600", path)
	}
	return textfile.ReadAll(f, path, maxTeamSize)
}
