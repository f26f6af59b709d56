package journal

import (
	"cmp"
	"fmt"
	"slices"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/homes"
)

// onlyRevokes reports whether a change lets nobody in and deletes no file.
func onlyRevokes(edits []accounts.Edit, newHomes, tasks []homes.Task) bool {
	return len(newHomes) == 0 && accounts.OnlyRevoke(edits) && !slices.ContainsFunc(tasks, func(t homes.Task) bool {
		return len(t.Add) > 0 || t.Pair != "" || t.Fill != nil || t.Delete
	})
}

// revokeInPlace makes such a change on a volume that has no room for a journal. It is not all or
// nothing, but each step is safe alone. The ledger is last, so that a second run still finds what is left to do.
func (w *Writer) revokeInPlace(tasks []homes.Task) error {
	hadLock := slices.ContainsFunc(w.Files.Edits(), func(e accounts.Edit) bool { return e.File == "shadow" })
	err := cmp.Or(w.Files.LockInPlace(), w.Files.OverwriteGroups())
	for _, t := range tasks {
		err = cmp.Or(err, w.builder.Update(t))
	}
	if err == nil {
		if err = w.Files.OverwriteLedger(); err != nil && hadLock {
			w.Notes = append(w.Notes, "the volume is full, so the ledger has no note of this lock; only `sagent user unlock` lifts it")
			err = nil
		}
	}
	if err != nil {
		err = hint.With(fmt.Errorf("the volume is full, and only a part of the change may be made: %w", err), "make room, then run it again")
	}
	// The store gets what was really written.
	if rereadErr := w.Reread(); rereadErr != nil {
		return cmp.Or(err, rereadErr)
	}
	return cmp.Or(w.push(), err)
}
