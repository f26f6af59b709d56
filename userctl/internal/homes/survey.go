package homes

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"sagent/sshd/keys"
	"sagent/userctl/internal/disk"
)

// Site is what is at a home's path.
type Site struct {
	disk.Location
	// The rest is set only if the directory exists.
	disk.Attr
	// Vacant is true for an empty directory of root's, such as a volume that was mounted there beforehand.
	Vacant bool
}

// Exists reports whether the directory is there.
func (s Site) Exists() bool { return s.Missing == 0 }

// Survey looks at a home's path.
func Survey(root *disk.Dir, path string) (s Site, err error) {
	if s.Location, err = root.Resolve(path); err != nil || !s.Exists() {
		return s, err
	}
	home, err := s.Open()
	if err != nil {
		return s, err
	}
	defer home.Close()
	info, err := home.Stat("")
	if s.Attr = info.Attr; err != nil || s.UID != 0 {
		return s, err
	}
	names, err := home.Names()
	s.Vacant = !slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" })
	return s, err
}

// Owners returns the uids of what is in a directory, as far as that can be read.
func Owners(root *disk.Dir, path string) (uids []int) {
	dir, _, err := openHome(root, path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Names()
	for _, name := range names {
		if info, err := dir.Stat(name); err == nil {
			uids = append(uids, info.UID)
		}
	}
	return uids
}

// IsInContainerLayer reports whether the home ends with the container.
func (s Site) IsInContainerLayer() bool {
	at := s.Location
	for at.Missing > 0 {
		at = at.Parent()
	}
	dir, err := at.Open()
	if err != nil {
		return false
	}
	defer dir.Close()
	return dir.IsContainerLayer(".")
}

// Keyring is what a home has of keys.
type Keyring struct {
	// HasPair is true if there is a private key of the type asked for. Pair is its public half, if that is there.
	HasPair bool
	Pair    []keys.Public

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

// Keyring reads the keys of the user with that uid, and fails where Update
// would refuse. pair may be "".
func (s Site) Keyring(uid int, pair keys.Type) (ring Keyring, err error) {
	if !s.Exists() {
		return ring, nil
	} else if s.UID != uid {
		return ring, notTheirs(s.String(), s.UID)
	}
	home, err := s.Open()
	if err != nil {
		return ring, err
	}
	defer home.Close()
	ssh, err := openSSH(home, uid)
	if errors.Is(err, fs.ErrNotExist) {
		return ring, nil
	} else if err != nil {
		return ring, err
	}
	defer ssh.Close()
	text, err := ssh.read(authorizedKeys)
	for line := range strings.Lines(text) {
		if key, usable := keys.Stored(line); usable {
			ring.Add(*key)
		}
	}
	if err == nil && pair != "" {
		ring.HasPair, ring.Pair, err = ssh.pair(pair)
	}
	return ring, err
}
