package slurmauth

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/atomicfile"
)

// updateCache makes sackd's config cache match files, as a push would have,
// and reports whether anything differed. A restart of sackd would do it too,
// but fails the Slurm commands that run meanwhile.
func updateCache(runDir string, files []slurmrpc.File, owner atomicfile.Owner) (changed bool, err error) {
	// The Slurm user owns what is below runDir, so no link there may lead root out of it.
	run, err := os.OpenRoot(runDir)
	if err != nil {
		return false, err
	}
	defer run.Close()
	if run.Mkdir(cacheName, 0o755) == nil {
		if err := run.Lchown(cacheName, owner.UID, owner.GID); err != nil {
			return false, err
		}
	}
	dir, err := run.OpenRoot(cacheName)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	for _, f := range files {
		if cached(dir, f) {
			continue
		}
		opt := atomicfile.Options{Mode: 0o644, Owner: &owner, Volatile: true}
		if f.Executable {
			opt.Mode = 0o755
		}
		if f.Exists {
			err = atomicfile.WriteIn(dir, f.Name, f.Content, opt)
		} else {
			err = dir.Remove(f.Name)
		}
		if err != nil {
			return changed, err
		}
		changed = true
	}
	return changed, nil
}

func cached(dir *os.Root, f slurmrpc.File) bool {
	file, err := dir.OpenFile(f.Name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return !f.Exists && errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !f.Exists || !info.Mode().IsRegular() || info.Size() != int64(len(f.Content)) {
		return false
	}
	content, err := io.ReadAll(file)
	return err == nil && bytes.Equal(content, f.Content)
}

// Stale names the files of a served config that are missing from the cache, or differ there.
func (c Conf) Stale() (names []string) {
	dir, err := os.OpenRoot(Cache)
	if err != nil {
		return nil
	}
	defer dir.Close()
	for _, f := range c {
		if !cached(dir, f) {
			names = append(names, f.Name)
		}
	}
	return names
}
