package remote

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"sagent/internal/sshconfig"
)

// The library's knownhosts is not used: it walks every line for every host, does
// not say which types of key are known, and matches ports by other rules than ssh.

// entry is a line of a known_hosts file.
type entry struct {
	marker, keyType string
	key             string // in base64, as it is written
	file            string
	line            int
}

func encodeKey(key ssh.PublicKey) string { return base64.StdEncoding.EncodeToString(key.Marshal()) }

func (e entry) readable() bool {
	blob, err := base64.StdEncoding.DecodeString(e.key)
	if err == nil {
		_, err = ssh.ParsePublicKey(blob)
	}
	return err == nil
}

type patternEntry struct {
	entry
	patterns []string
}

type hashedEntry struct {
	entry
	mac hash.Hash
	sum []byte
}

// knownHosts is one file.
type knownHosts struct {
	mu       sync.Mutex
	named    map[string][]entry
	patterns []patternEntry
	hashed   []*hashedEntry // those whose name is not known yet
	searched map[string]bool
	err      error
}

func readKnownHosts(path string) *knownHosts {
	text, err := sshconfig.ReadFile(path)
	k := parseKnownHosts(path, text)
	// A file that is there but cannot be read may hold the key that would show a change.
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		k.err = fmt.Errorf("cannot read the known hosts: %w", err)
	}
	return k
}

func parseKnownHosts(path, text string) *knownHosts {
	k, number := &knownHosts{named: map[string][]entry{}, searched: map[string]bool{}}, 0
	for line := range strings.Lines(text) {
		number++
		k.parseLine(line, entry{file: path, line: number})
	}
	return k
}

// parseLine skips a line that makes no sense, as ssh does.
func (k *knownHosts) parseLine(line string, e entry) {
	fields := strings.Fields(line)
	if len(fields) > 0 && (fields[0] == "@cert-authority" || fields[0] == "@revoked") {
		e.marker, fields = fields[0], fields[1:]
	}
	if len(fields) < 3 || fields[0][0] == '#' || fields[0][0] == '@' {
		return
	}
	hosts := fields[0]
	e.keyType, e.key = fields[1], fields[2]
	if rest, ok := strings.CutPrefix(hosts, "|1|"); ok {
		salt64, sum64, _ := strings.Cut(rest, "|")
		salt, saltErr := base64.StdEncoding.DecodeString(salt64)
		sum, sumErr := base64.StdEncoding.DecodeString(sum64)
		if saltErr == nil && sumErr == nil {
			k.hashed = append(k.hashed, &hashedEntry{e, hmac.New(sha1.New, salt), sum})
		}
		return
	}
	names := strings.Split(strings.ToLower(hosts), ",")
	if strings.ContainsAny(hosts, "*?!") {
		k.patterns = append(k.patterns, patternEntry{e, names})
		return
	}
	for _, name := range names {
		k.named[name] = append(k.named[name], e)
	}
}

func (k *knownHosts) lookUp(name string) []entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.searched[name] {
		k.searched[name] = true
		k.unhash(name)
	}
	found := slices.Clone(k.named[name])
	for _, p := range k.patterns {
		if sshconfig.Matches(p.patterns, name) {
			found = append(found, p.entry)
		}
	}
	return found
}

// unhash files the hashed lines of a name under it. Each line has a salt of its own, so all must be tried.
func (k *knownHosts) unhash(name string) {
	text, sum := []byte(name), make([]byte, 0, sha1.Size)
	k.hashed = slices.DeleteFunc(k.hashed, func(h *hashedEntry) bool {
		h.mac.Reset()
		if h.mac.Write(text); !bytes.Equal(h.mac.Sum(sum), h.sum) {
			return false
		}
		k.named[name] = append(k.named[name], h.entry)
		return true
	})
}

func hashName(name string) string {
	salt := make([]byte, sha1.Size)
	rand.Read(salt)
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return "|1|" + base64.StdEncoding.EncodeToString(salt) + "|" + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// appendLine writes once, so that other writers' lines stay whole.
func appendLine(path, line string) error {
	if dir := filepath.Dir(path); filepath.Base(dir) == ".ssh" {
		_ = os.Mkdir(dir, 0o700) // if it is still missing, opening says so
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		last := []byte{'\n'}
		if _, _ = file.ReadAt(last, info.Size()-1); last[0] != '\n' {
			line = "\n" + line
		}
		if first := []byte{0}; info.Size() > 1 {
			if _, _ = file.ReadAt(first, 0); first[0] >= 0xFE {
				return errors.Join(errors.New(path+" is in UTF-16"), file.Close())
			}
		}
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}
