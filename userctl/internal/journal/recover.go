package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sagent/userctl/internal/accounts"
)

func (w *Writer) recover(ctx context.Context) error {
	w.halfWritten = w.dir.Has(committedFile)
	if r, _ := load(w.dir, committedFile); r != nil { // finishCommitted reports an error
		if err := accounts.RestoreMissing(w.root, r.Edits); err != nil {
			return fmt.Errorf("cannot finish an earlier run's change: %w", err)
		}
	}
	if err := w.Reread(); err != nil {
		return err
	}
	if err := w.discardStaged(); err != nil {
		return fmt.Errorf("cannot discard an earlier run's change: %w", err)
	}
	if err := w.finishCommitted(ctx); err != nil {
		return fmt.Errorf("cannot finish an earlier run's change: %w", err)
	}
	if err := w.Files.LinkLocks().Release(); err != nil {
		return err
	}
	return w.resumeHomeTasks(ctx)
}

func (w *Writer) discardStaged() error {
	r, err := load(w.dir, stagingFile)
	if errors.Is(err, errDamaged) { // it was cut off itself, so nothing else was made
		r, err = &record{}, nil
	}
	if r == nil {
		return err
	}
	w.Notes = append(w.Notes, "an earlier run was cut off, and none of its change was made")
	// Staged homes do no harm, and one home's volume must not block every account.
	if err := w.builder.Discard(r.NewHomes); err != nil {
		w.Notes = append(w.Notes, fmt.Sprintf("a home that it began is left, and may be deleted: %v", err))
	}
	return w.discard(record{})
}

func (w *Writer) finishCommitted(ctx context.Context) error {
	r, err := load(w.dir, committedFile)
	if r == nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return w.Files.LinkLocks().Take(ctx) },
		w.Reread,
		func() error { return w.Files.RepairTorn() },
		w.Reread,
		func() error { return w.replay(r) },
		func() error { return w.Files.Stage() },
		func() error { return w.Files.Replace() },
		func() error { return w.complete(r.HomeTasks) },
		w.Reread,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// replay goes forward, unless somebody has removed our locks and taken a name or an id since.
func (w *Writer) replay(r *record) error {
	if !w.Files.StillFree(r.Edits) {
		w.Notes = append(w.Notes, "an earlier run was cut off, and its change is taken back, since a name or id in it is now another's")
		w.Files.Revert(r.Edits)
		waiting, err := load(w.dir, homeTasksFile)
		if r.HomeTasks = nil; waiting != nil {
			r.HomeTasks = waiting.HomeTasks
		}
		return errors.Join(err, w.builder.Discard(r.NewHomes))
	}
	w.Notes = append(w.Notes, "an earlier run was cut off, and its change is now finished")
	w.Files.Replay(r.Edits)
	occupied, _, err := w.builder.Place(r.NewHomes)
	r.HomeTasks = slices.Concat(r.HomeTasks, occupied)
	return err
}
