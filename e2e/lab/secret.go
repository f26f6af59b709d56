package lab

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Project writes one file into dir as the kubelet projects a Secret or a
// ConfigMap: behind two symlinks, readable by all, and changed by a rename.
func Project(dir, name string, content []byte) error { return project(dir, name, content, 0o644) }

// ProjectPrivate is Project with the mode that the chart gives its Secrets.
func ProjectPrivate(dir, name string, content []byte) error {
	return project(dir, name, content, 0o400)
}

func project(dir, name string, content []byte, mode fs.FileMode) error {
	version := ".." + rand.Text()
	old, _ := os.Readlink(filepath.Join(dir, "..data")) // there is none the first time
	err := errors.Join(
		os.MkdirAll(filepath.Join(dir, version), 0o755),
		os.WriteFile(filepath.Join(dir, version, name), content, mode),
		os.Symlink(version, filepath.Join(dir, "..data_tmp")),
		os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")),
	)
	if err != nil {
		return err
	}
	if err := os.Symlink("..data/"+name, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if old == "" {
		return nil
	}
	return os.RemoveAll(filepath.Join(dir, old))
}

// NewKey returns a random slurm.key.
func NewKey() []byte {
	key := make([]byte, 1024)
	rand.Read(key)
	// So that a test which adds or strips a final newline knows what it has.
	key[len(key)-1] = 0
	return key
}
