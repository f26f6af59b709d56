package journal

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
	"sagent/userctl/internal/homes"
)

func (w *Writer) saveHomeTasks(tasks []homes.Task) (err error) {
	if len(tasks) > 0 {
		err = w.dir.Replace(homeTasksFile, record{HomeTasks: tasks}.encode(), disk.Mode(fileMode))
	} else if w.dir.Has(homeTasksFile) {
		err = w.dir.Remove(homeTasksFile)
	}
	if err == nil {
		w.pendingHomeTasks = tasks
	}
	return err
}

// enqueue leaves out a task that is already the last to wait for its user, or a daemon's retries would pile up.
func enqueue(waiting, tasks []homes.Task) []homes.Task {
	last := map[string]homes.Task{}
	for _, t := range waiting {
		last[t.User] = t
	}
	return slices.Concat(waiting, slices.DeleteFunc(slices.Clone(tasks), func(t homes.Task) bool { return reflect.DeepEqual(t, last[t.User]) }))
}

func (w *Writer) resumeHomeTasks(ctx context.Context) error {
	if w.dir.Has(disk.Staged(homeTasksFile)) {
		_ = w.dir.Remove(disk.Staged(homeTasksFile)) // it does no harm if it stays
	}
	r, err := load(w.dir, homeTasksFile)
	if w.pendingHomeTasks = nil; r == nil {
		return err
	}
	w.pendingHomeTasks = r.HomeTasks
	failed, err := w.runHomeTasks(ctx)
	for _, t := range w.pendingHomeTasks {
		if !t.Delete && failed[t.User] != nil {
			w.Notes = append(w.Notes, fmt.Sprintf("an earlier change to the home of '%s' still waits: %v", t.User, failed[t.User]))
		}
	}
	return err
}

// runHomeTasks does the updates, and returns the errors by user. What fails stays in the file.
func (w *Writer) runHomeTasks(ctx context.Context) (failed map[string]error, err error) {
	var left, updates []homes.Task
	for _, t := range w.pendingHomeTasks {
		switch {
		case !w.stillApplies(t):
		case t.Delete:
			left = append(left, t)
		default:
			updates = append(updates, t)
		}
	}
	failed = map[string]error{}
	for i, err := range w.updateAll(ctx, updates, w.Progress) {
		if err != nil {
			failed[updates[i].User], left = err, append(left, updates[i])
		}
	}
	if len(left) == len(w.pendingHomeTasks) {
		return failed, nil
	}
	return failed, w.saveHomeTasks(left)
}

func (w *Writer) updateAll(ctx context.Context, tasks []homes.Task, done func()) []error {
	w.builder.Root = w.root.WithGroups(homes.GroupsIn(w.Files))
	return w.builder.UpdateAll(ctx, tasks, done)
}

// UpdateNow does tasks before the commit and without a journal, and returns the error of each.
func (w *Writer) UpdateNow(ctx context.Context, tasks []homes.Task) []error {
	return w.updateAll(ctx, tasks, func() {})
}

// HasHomeTasks reports whether work on the user's home waits from an earlier change.
func (w *Writer) HasHomeTasks(user string) bool {
	return slices.ContainsFunc(w.pendingHomeTasks, func(t homes.Task) bool { return t.User == user })
}

// Record does tasks that change no key. They need no journal, since the next plan finds what is still missing.
func (w *Writer) Record(ctx context.Context, tasks []homes.Task) {
	for i, err := range w.updateAll(ctx, tasks, w.Progress) {
		if err != nil && ctx.Err() == nil {
			w.Notes = append(w.Notes, fmt.Sprintf("the home of '%s' has no record of the keys that the file grants, and the next apply tries again: %v", tasks[i].User, err))
		}
	}
}

// stillApplies guards against what others have done to the accounts since the task was planned.
func (w *Writer) stillApplies(t homes.Task) bool {
	if t.Delete {
		return UserWithHomeIn(w.root, w.Files, t.Path) == ""
	}
	row := w.Files.Passwd.Find(t.User)
	return row.ID(accounts.IDField) == t.UID && path.Clean(row.Field(accounts.HomeField)) == t.Path
}

// UserWithHomeIn names a user whose home is dir or is below it, by whatever links, or returns "".
func UserWithHomeIn(root *disk.Dir, files *accounts.Files, dir string) string {
	target := func(name string) string {
		if at, err := root.Resolve(name); err == nil {
			return at.String() + "/"
		}
		return path.Clean(name) + "/"
	}
	realDir := target(dir)
	for row := range files.Passwd.Rows() {
		if home := row.Field(accounts.HomeField); strings.HasPrefix(home+"/", dir+"/") || strings.HasPrefix(target(home), realDir) {
			return row[0]
		}
	}
	return ""
}

// IsBeingDeleted reports whether a home waits to be deleted.
func (w *Writer) IsBeingDeleted(home string) bool {
	return slices.ContainsFunc(w.pendingHomeTasks, func(t homes.Task) bool { return t.Delete && strings.HasPrefix(home+"/", t.Path+"/") })
}

// NoteWaitingDeletions warns of pending deletions. Other changes do not resume them, since one can take hours.
func (w *Writer) NoteWaitingDeletions() {
	for _, t := range w.pendingHomeTasks {
		if t.Delete {
			w.Notes = append(w.Notes, fmt.Sprintf("the home of '%s' is not wholly deleted; unless that is still running, finish it with `sagent user recover`", t.User))
		}
	}
}

// DeleteHomes deletes the homes that wait for it, or only the one at that path. It gives
// up the lock meanwhile. The notes say why any of them is not wholly gone.
func (w *Writer) DeleteHomes(ctx context.Context, only string) error {
	var claims []*homes.Claim
	for _, t := range w.pendingHomeTasks {
		if !t.Delete || (only != "" && t.Path != only) {
			continue
		}
		if claim, err := w.builder.Claim(t); err != nil {
			w.Notes = append(w.Notes, fmt.Sprintf("the home of '%s' still waits to be deleted: %v", t.User, err))
		} else {
			defer claim.Close()
			claims = append(claims, claim)
		}
	}
	if len(claims) == 0 {
		return nil
	}
	w.lock.Release()
	w.lock = nil
	done := map[string]bool{}
	for _, claim := range claims {
		err := claim.Delete(ctx)
		if done[claim.Path] = err == nil || errors.Is(err, disk.ErrMount) || errors.Is(err, homes.ErrEmptied); !done[claim.Path] {
			w.Notes = append(w.Notes, fmt.Sprintf("the home of '%s' is not wholly deleted, and `sagent user recover` tries again: %v", claim.User, err))
		} else if errors.Is(err, homes.ErrEmptied) {
			w.Notes = append(w.Notes, err.Error())
		} else if err != nil {
			w.Notes = append(w.Notes, fmt.Sprintf("%v, so it and the directories above it are kept", err))
		}
	}
	if err := w.lockAndRecover(ctx); err != nil {
		return err
	}
	return w.saveHomeTasks(slices.DeleteFunc(slices.Clone(w.pendingHomeTasks), func(t homes.Task) bool { return t.Delete && done[t.Path] }))
}
