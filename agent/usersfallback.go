package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
	"sagent/userctl"
)

// keepFallback copies the file that was just applied, unless it has changed since.
func (w *teamWatch) keepFallback(applied fileVersion) {
	if w.Fallback == "" {
		return
	}
	text, err := textfile.ReadFile(w.File, userctl.MaxTeamSize)
	switch {
	case versionOf(w.File) != applied:
		return
	case err == nil:
		err = keepOwnFile(w.Fallback, text)
	default:
		_ = os.Remove(w.Fallback) // it is out of date
	}
	if err != nil {
		w.log.Warn("users: cannot keep a copy of the team file: "+textfile.Plain(err).Error(), "hint", "put --users-fallback on a volume that root can write to")
	}
}

// applyFallback gives a pod that starts with a bad team file the accounts of the last good one.
func (w *teamWatch) applyFallback(ctx context.Context) (done bool) {
	text, err := readOwnFile(w.Fallback, userctl.MaxTeamSize)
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
