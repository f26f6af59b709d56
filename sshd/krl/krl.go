// Package krl reads what sshd's RevokedKeys accepts, and writes OpenSSH's key
// revocation lists (PROTOCOL.krl). It touches no files.
package krl

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/ssh"

	"sagent/internal/textfile"
)

const (
	magic         = "SSHKRL\n\x00"
	formatVersion = 1
	// unusedHeader is the list's version, its date and its flags.
	unusedHeader = 3 * 8

	sectionSignature = 4
	sectionSHA256    = 5
)

// Fingerprint is the SHA256 hash of a public key.
type Fingerprint [sha256.Size]byte

// FingerprintOf returns that of a certificate's key, since sshd checks that one.
func FingerprintOf(key ssh.PublicKey) Fingerprint {
	if certificate, ok := key.(*ssh.Certificate); ok {
		key = certificate.Key
	}
	return sha256.Sum256(key.Marshal())
}

// List is a set of revoked keys. The zero value revokes none.
type List struct{ sections []byte }

// Of returns the list that revokes these keys.
func Of(keys []Fingerprint) List {
	if len(keys) == 0 {
		return List{}
	}
	var body []byte
	for _, key := range slices.Compact(slices.SortedFunc(slices.Values(keys), func(a, b Fingerprint) int { return bytes.Compare(a[:], b[:]) })) {
		body = appendString(body, key[:])
	}
	return List{appendString([]byte{sectionSHA256}, body)}
}

// Marshal returns one file that revokes all that the lists do.
func Marshal(lists ...List) []byte {
	data := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	data = appendString(appendString(append(data, make([]byte, unusedHeader)...), nil), nil)
	for _, l := range lists {
		data = append(data, l.sections...)
	}
	return data
}

// ErrDamaged marks a KRL that is cut off or of an unknown version.
var ErrDamaged = errors.New("is a damaged key revocation list")

// Parse reads a KRL, or text with a public key on each line. It returns the
// numbers of the lines that hold no key, and a list with the rest.
func Parse(data []byte) (l List, badLines []int, err error) {
	if rest, ok := bytes.CutPrefix(data, []byte(magic)); ok {
		l, err = parseKRL(rest)
		return l, nil, err
	}
	var keys []Fingerprint
	for i, line := range strings.Split(string(textfile.Normalize(data)), "\n") {
		if words := strings.Fields(line); len(words) == 0 || words[0][0] == '#' {
			continue
		} else if key, ok := keyAmong(words); ok {
			keys = append(keys, key)
		} else {
			badLines = append(badLines, i+1)
		}
	}
	return Of(keys), badLines, nil
}

func parseKRL(s cryptobyte.String) (l List, err error) {
	var version uint32
	var body []byte
	if !s.ReadUint32(&version) || version != formatVersion || !s.Skip(unusedHeader) || !readString(&s, new([]byte)) || !readString(&s, new([]byte)) {
		return List{}, ErrDamaged
	}
	for !s.Empty() {
		var kind uint8
		if !s.ReadUint8(&kind) || !readString(&s, &body) {
			return List{}, ErrDamaged
		}
		// Signatures come last, and would not hold for a merged list.
		if kind == sectionSignature {
			break
		}
		l.sections = appendString(append(l.sections, kind), body)
	}
	return l, nil
}

// keyAmong also takes a type that sshd may know and Go does not.
func keyAmong(words []string) (Fingerprint, bool) {
	for i, word := range words[1:] {
		blob, err := base64.StdEncoding.DecodeString(word)
		if err != nil || !bytes.HasPrefix(blob, appendString(nil, []byte(words[i]))) {
			continue
		}
		if key, err := ssh.ParsePublicKey(blob); err == nil {
			return FingerprintOf(key), true
		}
		return sha256.Sum256(blob), isStrings(blob) && !strings.Contains(words[i], "-cert-")
	}
	return Fingerprint{}, false
}

// isStrings is false for most keys that are cut off.
func isStrings(s cryptobyte.String) bool {
	count := 0
	for ; !s.Empty(); count++ {
		if !readString(&s, new([]byte)) {
			return false
		}
	}
	return count > 1
}

func readString(s *cryptobyte.String, to *[]byte) bool {
	var length uint32
	return s.ReadUint32(&length) && s.ReadBytes(to, int(length))
}

func appendString(to, text []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(text))), text...)
}
