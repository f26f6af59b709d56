package homes

import (
	"cmp"
	"errors"
	"io/fs"

	"sagent/sshd/keys"
	"sagent/userctl/internal/disk"
)

// maxRing bounds the bytes of one user's keys and records that are held in memory.
const maxRing = 16 << 20

// Keyring is what a home has of keys.
type Keyring struct {
	// HasPair is true if there is a private key of the type asked for. Pair is its public half, if that is there.
	HasPair bool
	Pair    []keys.Public
	// Grants is what the home has on record. A user can edit it, so it only ever names keys of that home.
	Grants Grants
	// Unwritable says why no key can be added. Keys can still be dropped.
	Unwritable error

	order      []string
	authorized map[string]*keys.Public // by fingerprint; nil once dropped
	second     map[string]bool         // those that only authorized_keys2 has
}

// Authorized returns the keys that sshd would take, each once.
func (k *Keyring) Authorized() (all []keys.Public) {
	for _, fingerprint := range k.order {
		if key := k.authorized[fingerprint]; key != nil {
			all = append(all, *key)
		}
	}
	return all
}

// Find returns the key in authorized_keys with that fingerprint, or nil. Not every sshd reads the second file.
func (k *Keyring) Find(fingerprint string) *keys.Public {
	if k.second[fingerprint] {
		return nil
	}
	return k.authorized[fingerprint]
}

// Add reports whether the key is new to authorized_keys.
func (k *Keyring) Add(key keys.Public) bool {
	fingerprint := key.Fingerprint()
	old, listed := k.authorized[fingerprint]
	if old != nil && !k.second[fingerprint] {
		return false
	} else if k.authorized == nil {
		k.authorized = map[string]*keys.Public{}
	}
	delete(k.second, fingerprint)
	if k.authorized[fingerprint] = &key; !listed {
		k.order = append(k.order, fingerprint)
	}
	return true
}

// Drop returns the key that it takes off the ring, or nil.
func (k *Keyring) Drop(fingerprint string) *keys.Public {
	key := k.authorized[fingerprint]
	if key != nil {
		k.authorized[fingerprint] = nil
	}
	return key
}

func (a access) readKeyring(home *disk.Dir, q Query) (Keyring, error) {
	ssh, err := a.openSSH(home)
	if err != nil {
		return Keyring{}, err
	}
	defer ssh.Close()
	r := newRingReader(grantPrefix(q.User, q.UID))
	if r.ring.Unwritable, err = r.readFile(ssh, authorizedKeys); err == nil {
		_, err = r.readFile(ssh, secondKeys)
	}
	if err != nil {
		return Keyring{}, err
	}
	ring := r.finish()
	if q.Pair != "" {
		ring.HasPair, ring.Pair, err = ssh.pair(q.Pair)
		if a.asOwner && errors.Is(err, fs.ErrPermission) {
			return Keyring{}, err // root tries next
		}
		ring.Unwritable = cmp.Or(ring.Unwritable, err)
	}
	return ring, nil
}

// ringReader makes a Keyring of the lines of authorized_keys, and then of authorized_keys2.
type ringReader struct {
	ring    Keyring
	prefix  string
	present map[string]bool
	held    int // bytes
}

func newRingReader(grantPrefix string) *ringReader {
	return &ringReader{ring: Keyring{Grants: Grants{}, second: map[string]bool{}}, prefix: grantPrefix, present: map[string]bool{}}
}

func (r *ringReader) readFile(ssh dotSSH, name string) (unwritable, err error) {
	f, err := ssh.open(name)
	defer f.close()
	if err != nil || f.File == nil {
		return f.unwritable, err
	}
	return f.unwritable, eachLine(f.File, func(_ int64, line string) error {
		if r.read(line, name == secondKeys); r.held > maxRing {
			return tooLarge(f.File, "has over %d MiB of keys", maxRing)
		}
		return nil
	})
}

func (r *ringReader) read(line string, second bool) {
	if !second && r.ring.Grants.read(r.prefix, line) {
		r.held += len(line)
		return
	}
	key, usable := storedKey(line)
	if key == nil {
		return
	}
	fingerprint := key.Fingerprint()
	isNew := usable && r.ring.authorized[fingerprint] == nil
	if isNew || !r.present[fingerprint] {
		r.present[fingerprint], r.held = true, r.held+len(line)
	}
	if isNew {
		if r.ring.Add(*key); second {
			r.ring.second[fingerprint] = true
		}
	}
}

func (r *ringReader) finish() Keyring {
	r.ring.Grants.keepOnly(r.present)
	return r.ring
}
