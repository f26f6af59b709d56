package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"sagent/internal/hint"
	"sagent/userctl/internal/disk"
)

const (
	storeName = "accounts"
	storeLock = "accounts.lock"
	// syncedName, beside passwd, has the account files as they were when they last agreed with the store.
	// It tells what useradd and its like have changed since, and must end with the container, as those files do.
	syncedName = ".sagent-synced"

	// storeRoom is padding, in which a full volume can still store some thousand account locks.
	storeRoom = 256 << 10

	lastSystemGID = 999
)

// Store keeps a pod's accounts on a volume that all replicas share. It holds
// each entry that a pod has changed. A pod's account files are those of its
// image, with these entries applied. They stay real files, since shadow's tools follow no link.
type Store struct {
	dir *disk.Dir
	// localUser is left out, since each pod's daemon sets that user's uid itself.
	localUser string

	stored entriesFile
	synced entries
	// syncedOnDisk is false until the pod has a syncedName file.
	syncedOnDisk bool
}

// OpenStore reads nothing yet. Close it after use.
func OpenStore(path, localUser string, fault disk.Fault) (*Store, error) {
	top, err := disk.Open(path, fault)
	if err != nil {
		return nil, hint.With(err, cmp.Or(permissionHint(err), "check that the volume of --state-dir is mounted"))
	}
	defer top.Close()
	dir, err := top.Sub(".") // unlike top, it can be flushed
	if err != nil {
		return nil, hint.With(err, hint.ForPermission())
	}
	return &Store{dir: dir, localUser: localUser}, nil
}

// Close releases no lock.
func (s *Store) Close() { s.dir.Close() }

// Lock keeps the other replicas' changes out. Call it before TakeLock.
func (s *Store) Lock(ctx context.Context) (Lock, error) {
	f, err := s.dir.OpenLock(storeLock)
	if err != nil {
		return nil, hint.With(err, "root must be able to write to the volume of --state-dir")
	}
	// Only a sagent takes this lock, so its holder is at work.
	if err := await(ctx, f, func() bool { return true }); err != nil {
		_ = f.Close()
		return nil, err
	}
	return Lock{f}, nil
}

// Generation counts the store's changes, as of the last Pull or Push.
func (s *Store) Generation() int64 { return s.stored.generation }

func readEntries(dir *disk.Dir, name string) (entriesFile, error) {
	text, _, err := dir.Read(name, maxFileSize)
	if err != nil {
		return entriesFile{}, err
	}
	file, err := decodeEntries(string(text))
	if err != nil {
		return file, fmt.Errorf("%s %w", dir.Path(name), err)
	}
	return file, nil
}

func (s *Store) read(f *Files) (err error) {
	// Without the file, the account files are taken for the image's, and the store wins.
	synced, err := readEntries(f.stored[0].dir, syncedName)
	if s.synced, s.syncedOnDisk = synced.entries, err == nil; err != nil {
		s.synced = f.entries()
	}
	switch s.stored, err = readEntries(s.dir, storeName); {
	case errors.Is(err, errLaterFormat):
		return hint.With(err, "use that release")
	case errors.Is(err, fs.ErrNotExist) && synced.generation == 0 && !s.dir.Has(backup(storeName)):
		s.stored = entriesFile{entries: entries{}}
	case err != nil:
		return hint.With(err, "restore it from "+s.dir.Path(backup(storeName))+", which lacks only the last change, or from a backup")
	}
	return nil
}

// Pull changes the tables to what the store has, and keeps what other programs
// have changed in them since the last Push. It returns the names of new users
// and groups that it had to drop, since another replica took their name or id first.
func (s *Store) Pull(f *Files) (dropped []string, err error) {
	if err := s.read(f); err != nil {
		return nil, err
	}
	changes := s.synced.changesTo(f.entries())
	var local []Edit
	for _, key := range changes.sortedKeys() {
		if !s.isLocal(key) {
			local = append(local, Edit{key.file, []byte(key.name), []byte(s.synced[key]), []byte(changes[key])})
		}
	}
	damaged := s.damagedFiles(f)
	for _, e := range local {
		f.table(e.File).set(string(e.Name), string(e.Before))
	}
	for _, key := range s.stored.entries.sortedKeys() {
		f.setStored(key, s.stored.entries[key])
	}
	isDropped := map[string]bool{}
	for _, e := range local {
		if name := string(e.Name); !isDropped[name] && f.table(e.File).text(name) != string(e.After) && !f.StillFree([]Edit{e}) && s.allocatedElsewhere(e) {
			dropped, isDropped[name] = append(dropped, name), true
		}
	}
	for _, e := range local {
		if !damaged[e.File] && (!isDropped[string(e.Name)] || len(e.Before) > 0) {
			f.Replay([]Edit{e})
		}
	}
	return dropped, nil
}

// allocatedElsewhere reports whether another replica has used the name or id of a new entry since
// this pod's last Push. An id that this pod knew of was shared on purpose, as by useradd -o.
func (s *Store) allocatedElsewhere(e Edit) bool {
	id := parseRow(string(e.After)).ID(IDField)
	for key, text := range s.stored.entries {
		if key.file == e.File && text != "" && text != s.synced[key] && (key.name == string(e.Name) || parseRow(text).ID(IDField) == id) {
			return true
		}
	}
	return false
}

func (s *Store) isLocal(key entryKey) bool {
	return key.name == s.localUser && (key.file == "passwd" || key.file == "shadow")
}

// damagedFiles are empty or have lost root, as after a mistake with an editor.
// They are restored, or the mistake would remove every account from every replica.
func (s *Store) damagedFiles(f *Files) map[string]bool {
	damaged := map[string]bool{}
	for _, file := range f.stored {
		lostRoot := s.synced[entryKey{file.kind, "root"}] != "" && file.table.Find("root") == nil
		damaged[file.kind] = len(file.original) == 0 || (lostRoot && !strings.HasPrefix(file.kind, "sub"))
	}
	return damaged
}

// setStored lets the image decide the gids of its system groups, which differ
// between images. The members of an old image's group must not get another group's files.
func (f *Files) setStored(key entryKey, text string) {
	table := f.table(key.file)
	if gid := parseRow(text).ID(IDField); key.file == "group" && gid >= 0 && gid <= lastSystemGID {
		switch own := table.Find(key.name); {
		case own == nil && table.NameOf(gid) != "":
			return
		case own != nil && own.ID(IDField) != gid:
			text = parseRow(text).With(IDField, own.Field(IDField)).line()
		}
	}
	table.set(key.name, text)
}

// unsaved returns what the tables have gained and lost since the last Push, and the store lacks.
func (s *Store) unsaved(now entries) entries {
	changes := s.synced.changesTo(now)
	maps.DeleteFunc(changes, func(key entryKey, text string) bool {
		stored, ok := s.stored.entries[key]
		return s.isLocal(key) || (ok && stored == text)
	})
	return changes
}

func (s *Store) with(changes entries) entriesFile {
	next := entriesFile{entries: maps.Clone(s.stored.entries), generation: s.stored.generation + 1}
	maps.Copy(next.entries, changes)
	return next
}

// stage writes file beside the store, and notes its sizes.
func (s *Store) stage(file *entriesFile) error {
	text := file.entries.encode(file.generation)
	file.used, file.size = len(text), len(text)+storeRoom
	return s.dir.Create(disk.Staged(storeName), padded([]byte(text), file.size), disk.Mode(0o600), disk.Flushed)
}

// CheckRoom fails if the volume could not take the tables' changes. Call it before they are written.
func (s *Store) CheckRoom(f *Files) error {
	changes := s.unsaved(f.entries())
	if len(changes) == 0 {
		return nil
	}
	if err := s.stage(new(s.with(changes))); err != nil {
		return hint.With(err, "make room on the volume of --state-dir")
	}
	return s.dir.Remove(disk.Staged(storeName))
}

// Push saves the tables' changes in the store. Call it after Pull, once the tables are written.
func (s *Store) Push(f *Files) error {
	now := f.entries()
	changes := s.unsaved(now)
	// The first pod makes the file even if it is empty, for the room in it.
	if len(changes) > 0 || s.stored.size == 0 {
		if err := s.save(changes); err != nil {
			return err
		}
	}
	if s.syncedOnDisk && maps.Equal(now, s.synced) {
		return nil
	}
	etc := f.stored[0].dir
	s.synced, s.syncedOnDisk = now, etc.Replace(syncedName, []byte(now.encode(s.stored.generation)), disk.Mode(0o600)) == nil
	if !s.syncedOnDisk {
		return etc.Remove(syncedName) // an old one would make saved changes look new
	}
	return nil
}

func (s *Store) save(changes entries) error {
	next := s.with(changes)
	err := s.stage(&next)
	if IsFull(err) && s.stored.size > 0 {
		return s.appendBatch(changes, next, err)
	} else if err != nil {
		return err
	}
	if s.stored.size > 0 && s.dir.Remove(backup(storeName)) == nil {
		_ = s.dir.Link(storeName, backup(storeName)) // some volumes have no hard links
	}
	if err := s.dir.Rename(disk.Staged(storeName), storeName); err != nil {
		return err
	}
	s.dir.Sync()
	s.stored = next
	return nil
}

// appendBatch uses the room in the file. It returns full if that is used up.
func (s *Store) appendBatch(changes entries, next entriesFile, full error) error {
	lines, end := changes.batch(), fmt.Sprintf(batchEnd, next.generation)
	next.used, next.size = s.stored.used+len(lines)+len(end), s.stored.size
	if next.used > next.size {
		return full
	}
	// The padding covers what an earlier run left without an end. The end comes last, so a batch is whole or absent.
	if err := s.dir.WriteInPlace(storeName, padded([]byte(lines), next.size-s.stored.used), s.stored.used); err != nil {
		return err
	}
	if err := s.dir.WriteInPlace(storeName, []byte(end), next.used-len(end)); err != nil {
		return err
	}
	s.stored = next
	return nil
}
