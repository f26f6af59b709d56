package slurmauth

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
	"sagent/internal/textfile"
)

// maxKeySize is the most that a Kubernetes Secret holds.
const maxKeySize = 1 << 20

// KeyFile is where the cluster's key is mounted.
type KeyFile struct {
	Path string
	JWKS bool
}

// Key is one reading of a KeyFile.
type Key struct {
	content []byte       // what sackd gets
	signer  slurmrpc.Key // what it will sign with
	jwks    bool
}

// Read loads and checks the key. No error quotes the file's content.
func (f KeyFile) Read() (Key, error) {
	fail := func(err error, next string) (Key, error) {
		return Key{}, hint.With(fmt.Errorf("cannot read the Slurm key: %w", err), next)
	}
	content, err := textfile.ReadFile(f.Path, maxKeySize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fail(fmt.Errorf("%s does not exist", f.Path),
			"mount the controller's "+f.name()+" there, or name its file with "+f.flag())
	case errors.Is(err, fs.ErrPermission):
		return fail(err, "run as root, or make the file readable")
	case errors.Is(err, textfile.ErrNotRegular):
		return fail(err, "give "+f.flag()+" the key's file inside the mounted volume")
	case err != nil:
		return fail(err, "check that "+f.flag()+" names the controller's "+f.name())
	case len(bytes.TrimSpace(content)) == 0:
		return fail(fmt.Errorf("%s is empty", f.Path),
			"put the controller's "+f.name()+" in the Secret, and check that the volume names that key of the Secret")
	case !f.JWKS:
		return Key{content: content, signer: slurmrpc.Key{Secret: content}}, nil
	}
	content = textfile.Normalize(content)
	signer, err := parseJWKS(content)
	if err != nil {
		return fail(fmt.Errorf("%s is not a slurm.jwks: %w", f.Path, err),
			"copy the controller's slurm.jwks; a plain slurm.key goes with --slurm-key")
	}
	return Key{content: content, signer: signer, jwks: true}, nil
}

func (f KeyFile) name() string { return keyName(f.JWKS) }

func (f KeyFile) flag() string {
	if f.JWKS {
		return "--slurm-jwks"
	}
	return "--slurm-key"
}

func keyName(jwks bool) string {
	if jwks {
		return "slurm.jwks"
	}
	return "slurm.key"
}

func (k Key) equal(other Key) bool { return bytes.Equal(k.content, other.content) }

func (k Key) signsLike(other Key) bool {
	return k.signer.ID == other.signer.ID && bytes.Equal(k.signer.Secret, other.signer.Secret)
}

// install writes the copy that Slurm accepts: the Slurm user's, and nobody else's.
func (k Key) install(dir string, owner atomicfile.Owner) error {
	// Slurm prefers a JWKS, so one from an earlier run must not stay.
	if err := os.Remove(filepath.Join(dir, keyName(!k.jwks))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, keyName(k.jwks)), k.content,
		atomicfile.Options{Mode: 0o400, Owner: &owner, Volatile: true})
}
