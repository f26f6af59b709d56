package homes

import (
	"errors"
	"io/fs"
	"strings"

	"sagent/sshd/keys"
	"sagent/userctl/internal/disk"
)

// Keyring is what a home has of keys.
type Keyring struct {
	// HasPair is true if there is a private key of the type asked for. Pair is its public half, if that is there.
	HasPair bool
	Pair    []keys.Public
	// Grants is what the home has on record. A user can edit it, so it only ever names keys of that home.
	Grants Grants

	order      []string
	authorized map[string]*keys.Public // by fingerprint; nil once dropped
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

// Find returns the authorized key with that fingerprint, or nil.
func (k *Keyring) Find(fingerprint string) *keys.Public { return k.authorized[fingerprint] }

// Add reports whether the key is new to the ring.
func (k *Keyring) Add(key keys.Public) bool {
	fingerprint := key.Fingerprint()
	old, listed := k.authorized[fingerprint]
	if old != nil {
		return false
	} else if k.authorized == nil {
		k.authorized = map[string]*keys.Public{}
	}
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

// readKeyring fails where Update would refuse.
func readKeyring(home *disk.Dir, q Query) (ring Keyring, err error) {
	ssh, err := openSSH(home, q.UID)
	if errors.Is(err, fs.ErrNotExist) {
		return ring, nil
	} else if err != nil {
		return ring, err
	}
	defer ssh.Close()
	text, err := ssh.read(authorizedKeys)
	ring = parseKeyring(text, grantPrefix(q.User, q.UID))
	if err == nil && q.Pair != "" {
		ring.HasPair, ring.Pair, err = ssh.pair(q.Pair)
	}
	return ring, err
}

func parseKeyring(text, grantPrefix string) Keyring {
	ring, present := Keyring{Grants: Grants{}}, map[string]bool{}
	for line := range strings.Lines(text) {
		if ring.Grants.read(grantPrefix, line) {
			continue
		} else if key, usable := keys.Stored(line); usable {
			ring.Add(*key)
		} else if key != nil {
			present[key.Fingerprint()] = true
		}
	}
	for _, fingerprint := range ring.order {
		present[fingerprint] = true
	}
	ring.Grants.keepOnly(present)
	return ring
}
