package journal

import (
	"context"
	"fmt"
	"time"

	"sagent/internal/hint"
	"sagent/userctl/internal/homes"
)

// replicaWait is many times what a replica needs to notice a change.
const replicaWait = 10 * time.Second

// sync makes the account files and the store agree.
func (w *Writer) sync(ctx context.Context) error {
	if w.store == nil {
		return nil
	}
	var dropped []string
	err := w.commit(ctx, func() (_, _ []homes.Task, err error) {
		dropped, err = w.store.Pull(w.Files)
		return nil, nil, err
	})
	if err != nil {
		return fmt.Errorf("cannot sync the accounts with the state volume: %w", err)
	}
	for _, name := range dropped {
		w.Notes = append(w.Notes, fmt.Sprintf("'%s' is taken back, since another replica gave out that name or id at the same time; create it again", name))
	}
	if err := w.Reread(); err != nil {
		return err
	}
	return w.push()
}

func (w *Writer) push() error {
	if w.store == nil {
		return nil
	}
	if err := w.store.Push(w.Files); err != nil {
		return hint.With(fmt.Errorf("a change holds only in this pod, since the state volume did not take it: %w", err),
			"make that volume writable; the daemon then stores the change by itself")
	}
	return nil
}

// AwaitReplicas gives up the locks, and returns once every running replica has the
// changes that were committed. So nobody logs in after `sagent user lock` has returned.
func (w *Writer) AwaitReplicas(ctx context.Context) {
	if !w.stored {
		return
	}
	w.unlock()
	ctx, cancel := context.WithTimeout(ctx, replicaWait)
	defer cancel()
	if w.stored = false; !w.store.AwaitReplicas(ctx) {
		w.Notes = append(w.Notes, "the change is stored, but a replica does not have it yet; see `sagent status` on each")
	}
}
