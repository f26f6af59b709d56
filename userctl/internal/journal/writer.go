package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
	"sagent/userctl/internal/homes"
)

// Writer holds the accounts' lock, which keeps out all other writers but shadow's tools under --prefix.
type Writer struct {
	// Files are for the plan to read and change.
	Files *accounts.Files
	// Notes are warnings, such as what became of an earlier run's change.
	Notes []string
	// Progress is called for each home that is done, from several goroutines.
	Progress func()

	root             *disk.Dir
	dir              *disk.Dir
	lock             accounts.Lock
	builder          *homes.Builder
	pendingHomeTasks []homes.Task // those that wait in the file
	// halfWritten keeps the link locks until the next run, so that shadow's tools stay out of half-changed files.
	halfWritten bool
	// store is nil unless replicas share the accounts. stored says that Commit has changed it.
	store  *accounts.Store
	stored bool
}

// Begin takes the lock, and finishes or discards what an earlier run left.
// With a store, which it takes over, it then syncs the account files with that.
func Begin(ctx context.Context, root *disk.Dir, store *accounts.Store) (w *Writer, err error) {
	w = &Writer{root: root, builder: &homes.Builder{Root: root}, store: store, Progress: func() {}}
	if w.dir, err = accounts.Dir(root); err == nil {
		err = w.lockAndRecover(ctx)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Writer) lockAndRecover(ctx context.Context) (err error) {
	var shared accounts.Lock
	if w.store != nil {
		if shared, err = w.store.Lock(ctx); err != nil {
			return err
		}
	}
	own, err := accounts.TakeLock(ctx, w.root, func() bool { return hasJournal(w.dir) })
	if err != nil {
		shared.Release()
		return err
	}
	w.lock = slices.Concat(own, shared)
	if err := w.recover(ctx); err != nil {
		return err
	}
	return w.sync(ctx)
}

func (w *Writer) unlock() {
	if w.Files != nil && w.lock != nil && !w.halfWritten {
		_ = w.Files.LinkLocks().Release() // the next run tries again
	}
	w.lock.Release()
	w.lock = nil
}

// Close releases the locks.
func (w *Writer) Close() {
	w.AwaitReplicas(context.Background())
	w.unlock()
	if w.Files != nil {
		w.Files.Close()
	}
	if w.store != nil {
		w.store.Close()
	}
	w.dir.Close()
}

// Generation counts the store's changes. It is 0 without a store.
func (w *Writer) Generation() int64 {
	if w.store == nil {
		return 0
	}
	return w.store.Generation()
}

// Reread reads Files again, which drops what a plan has changed in them.
func (w *Writer) Reread() error {
	files, err := accounts.Read(w.root, true)
	if err != nil {
		return err
	}
	if w.Files != nil {
		w.Files.Close()
	}
	w.Files = files
	return nil
}

// Plan changes the writer's tables, and returns the work on homes that goes with that.
type Plan func() (newHomes, tasks []homes.Task, err error)

var errConcurrentWrite = errors.New("another program changed the account files without their locks")

// Commit carries out a plan, which it may ask for twice. The link locks, which
// outlive a killed process, are at first taken only for the moment of the
// renames. If another program writes before that, the second try holds them throughout.
func (w *Writer) Commit(ctx context.Context, plan Plan) error {
	before := w.Generation()
	err := w.commit(ctx, func() (newHomes, tasks []homes.Task, err error) {
		newHomes, tasks, err = plan()
		if err == nil && w.store != nil && !onlyRevokes(w.Files.Edits(), newHomes, tasks) {
			err = w.store.CheckRoom(w.Files)
		}
		return newHomes, tasks, err
	})
	w.stored = w.stored || w.Generation() != before
	return err
}

func (w *Writer) commit(ctx context.Context, plan Plan) error {
	err := w.try(ctx, plan)
	if !errors.Is(err, errConcurrentWrite) {
		return err
	}
	if err := w.Reread(); err != nil {
		return err
	}
	return w.try(ctx, plan)
}

func (w *Writer) try(ctx context.Context, plan Plan) error {
	newHomes, tasks, err := plan()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	r := record{Edits: w.Files.Edits(), NewHomes: newHomes, HomeTasks: enqueue(w.pendingHomeTasks, tasks)}
	if len(r.Edits)+len(newHomes)+len(tasks) == 0 {
		return nil
	} else if len(r.Edits)+len(newHomes)+len(w.pendingHomeTasks) == 0 && len(tasks) == 1 {
		return w.builder.Update(tasks[0]) // one rename needs no journal
	}
	if err := w.stage(ctx, r); err != nil {
		_ = w.discard(r) // or else the next run does
		if accounts.IsFull(err) && onlyRevokes(r.Edits, newHomes, tasks) {
			return w.revokeInPlace(tasks)
		}
		return err
	}
	if err := w.publish(r); err != nil {
		return err
	}
	// The other replicas must not wait for a slow home.
	if err := cmp.Or(w.push(), w.finishOwn(ctx, tasks)); err != nil {
		return unfinished(err)
	}
	return nil
}

// finishOwn does all tasks, but fails only for those of this change.
func (w *Writer) finishOwn(ctx context.Context, own []homes.Task) error {
	failed, err := w.runHomeTasks(ctx)
	for _, t := range own {
		if t.Delete && err == nil {
			if err = w.DeleteHomes(ctx, t.Path); err == nil && w.IsBeingDeleted(t.Path) {
				err = fmt.Errorf("%s is not wholly deleted", t.Path)
			}
		} else if failed[t.User] != nil {
			return fmt.Errorf("the home of '%s' is not up to date: %w", t.User, failed[t.User])
		}
	}
	return err
}

// ErrUnfinished marks an error after the point of no return.
var ErrUnfinished = errors.New("the change is recorded, but unfinished")

func unfinished(err error) error {
	return hint.With(fmt.Errorf("%w: %w", ErrUnfinished, err), "fix that, then run `sagent user recover`; any other change finishes it too")
}

// stage ends with the commit. Until then nothing is visible.
func (w *Writer) stage(ctx context.Context, r record) error {
	if err := w.dir.Create(stagingFile, r.encode(), disk.Mode(fileMode), disk.Flushed); err != nil {
		return err
	}
	tables := make(chan error) // their flushes overlap with the homes'
	go func() { tables <- w.Files.Stage() }()
	if err := cmp.Or(w.builder.Stage(ctx, r.NewHomes, w.Progress), <-tables); err != nil {
		return err
	}
	if err := w.Files.LinkLocks().Take(ctx); err != nil {
		return err
	}
	if current, err := w.Files.AreCurrent(); !current {
		return cmp.Or(err, errConcurrentWrite)
	}
	if err := w.dir.Rename(stagingFile, committedFile); err != nil {
		return err
	}
	w.dir.Sync()
	return nil
}

func (w *Writer) discard(r record) error {
	if err := cmp.Or(w.builder.Discard(r.NewHomes), w.Files.Discard()); err != nil {
		return err
	}
	return w.dir.Remove(stagingFile)
}

// publish puts all that is staged in place. If that fails, it takes the change back while it can.
func (w *Writer) publish(r record) error {
	w.halfWritten = true
	occupied, unplace, err := w.builder.Place(r.NewHomes)
	if err == nil {
		err = w.Files.Replace()
	}
	if err == nil {
		if err := w.complete(slices.Concat(r.HomeTasks, occupied)); err != nil {
			return unfinished(err)
		}
		return nil
	}
	if w.Files.Restore() != nil || unplace() != nil || w.dir.Rename(committedFile, stagingFile) != nil {
		return unfinished(err)
	}
	w.halfWritten = false
	_ = w.discard(r) // or else the next run does
	return err
}

// complete ends a change whose account files are all written.
func (w *Writer) complete(tasks []homes.Task) error {
	if err := w.saveHomeTasks(tasks); err != nil {
		return err
	}
	if err := w.Files.Discard(); err != nil {
		return err
	}
	if err := w.dir.Remove(committedFile); err != nil {
		return err
	}
	w.halfWritten = false
	return w.Files.LinkLocks().Release()
}
