// Package internalkeys finds the keys with which people hop between nodes. It
// only reads, and needs a process of its own, since a home can hang.
package internalkeys

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"sagent/sshd/krl"
)

const (
	commentSuffix = "@soperator-internal"
	// maxPrivate holds an RSA key of 8192 bits. A larger one would cost too much to check.
	maxPrivate = 8 << 10
	maxPublic  = 8 << 20
)

// keysIn returns the internal keys of the open home. A key counts only with its
// private half, so that nobody can revoke another's by giving it the comment.
func keysIn(home int) (found []krl.Fingerprint, err error) {
	for _, name := range []string{".ssh/id_ecdsa", ".ssh/id_ed25519", ".ssh/id_rsa"} {
		private, owner, err := readAt(home, name, maxPrivate)
		if err != nil {
			return nil, err
		}
		signer, err := ssh.ParsePrivateKey(private)
		if err != nil {
			continue
		}
		key := krl.FingerprintOf(signer.PublicKey())
		for _, listing := range []string{name + ".pub", ".ssh/authorized_keys"} {
			text, listedBy, err := readAt(home, listing, maxPublic)
			if err != nil {
				return nil, err
			}
			// Others may be able to write to a home, and link to a key that is not theirs.
			if (listedBy == owner || listedBy == 0) && slices.Contains(marked(text), key) && canSign(signer) {
				found = append(found, key)
				break
			}
		}
	}
	return found, nil
}

// marked returns the keys that have the internal comment.
func marked(text []byte) (keys []krl.Fingerprint) {
	for line := range bytes.Lines(text) {
		if !bytes.HasSuffix(bytes.TrimSpace(line), []byte(commentSuffix)) {
			continue
		}
		if key, _, _, _, err := ssh.ParseAuthorizedKey(line); err == nil {
			keys = append(keys, krl.FingerprintOf(key))
		}
	}
	return keys
}

// canSign is needed since a private key's file may claim any public half.
func canSign(signer ssh.Signer) bool {
	message := []byte(commentSuffix)
	signature, err := signer.Sign(rand.Reader, message)
	return err == nil && signer.PublicKey().Verify(message, signature) == nil
}

// readAt returns the start of a regular file, and nothing where there is none to read.
func readAt(dir int, name string, limit int64) (text []byte, owner uint32, err error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, 0); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, 0, unlessAbsent(err)
	}
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0, unlessAbsent(err)
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, 0, err
	}
	text, err = io.ReadAll(io.LimitReader(f, min(limit, stat.Size)))
	return text, stat.Uid, err
}

// unlessAbsent keeps only a volume's errors, after which the last scan's keys must be kept.
func unlessAbsent(err error) error {
	for _, absent := range []error{fs.ErrNotExist, fs.ErrPermission, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG} {
		if errors.Is(err, absent) {
			return nil
		}
	}
	return err
}
