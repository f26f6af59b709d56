package keys

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"sagent/internal/hint"
	"sagent/internal/textfile"
)

// MaxSize is the most text that Parse reads.
const MaxSize = 1 << 20

// maxWrapped bounds the lines of one wrapped key: 16,384 bits in 32 columns.
const maxWrapped = 128

const wholeFile = "give the whole content of the .pub file, such as ~/.ssh/id_ed25519.pub"

var (
	// ErrCutShort means that the text ends inside a key; more lines may complete it.
	ErrCutShort = errors.New("the key is cut short")
	errPrivate  = errors.New("this is a private key")
)

// Parse reads authorized_keys lines, also wrapped ones, and PuTTY's and PEM's
// public key blocks, in any of the usual encodings. Anything else is an error
// that names its line and quotes no key. Each key is returned once.
func Parse(data []byte) ([]Public, error) {
	if len(data) > MaxSize {
		return nil, hint.With(fmt.Errorf("the text is larger than %d KiB", MaxSize>>10), wholeFile)
	}
	text := string(textfile.Normalize(data))
	if HoldsPrivate(text) {
		return nil, hint.With(errPrivate, "keep it secret, and "+wholeFile)
	}
	lines := strings.Split(strings.Map(plainRune, text), "\n")
	var all []Public
	seen := map[string]bool{}
	for n := 0; n < len(lines); {
		line := strings.TrimSpace(lines[n])
		if line == "" || line[0] == '#' || isFence(line) {
			n++
			continue
		}
		parse := parseLine
		if strings.HasPrefix(line, "----") {
			parse = parseBlock
		}
		key, used, err := parse(lines[n:])
		if err != nil {
			return nil, hint.With(fmt.Errorf("line %d: %w", n+1, err), cmp.Or(hint.Of(err), wholeFile))
		}
		if id := key.Fingerprint(); !seen[id] {
			all, seen[id] = append(all, key), true
		}
		n += used
	}
	return all, nil
}

// HoldsPrivate reports whether text has a private key in it, and so must not be quoted.
func HoldsPrivate(text string) bool {
	// The last is how the body of OpenSSH's own format starts.
	return slices.ContainsFunc([]string{"PRIVATE KEY--", "PRIVATE KEY --", "PuTTY-User-Key-File", "b3BlbnNzaC1rZXktdjE"},
		func(mark string) bool { return strings.Contains(text, mark) })
}

// plainRune undoes what chat and mail programs do to spaces, and drops what
// could steer the terminal of whoever later reads the comment.
func plainRune(r rune) rune {
	switch {
	case r == '\n':
		return r
	case unicode.IsSpace(r):
		return ' '
	case unicode.IsControl(r), unicode.Is(unicode.Cf, r):
		return -1
	}
	return r
}

// isFence recognises the line that a chat puts around pasted text.
func isFence(line string) bool { return strings.HasPrefix(line, "```") && !strings.Contains(line, " ") }

// parseLine reads one authorized_keys entry from the start of lines, and
// returns how many of them it takes up.
func parseLine(lines []string) (key Public, used int, err error) {
	var rest string
	if key.options, rest, err = parseOptions(strings.TrimSpace(lines[0])); err != nil {
		return key, 0, err
	}
	kind, rest := cutWord(rest)
	if kind == postQuantum {
		return key, 0, hint.With(errors.New("sshd takes ML-DSA keys only from OpenSSH 10.4, and not by default"), "make a key with: ssh-keygen -t ed25519")
	} else if !isKeyType(kind) {
		return key, 0, errors.New("no key type, such as ssh-ed25519, follows the options")
	}
	blob, rest := cutWord(rest)
	for used = 1; ; used++ {
		if key.key, err = decodeBlob(blob); err == nil || rest != "" || used == len(lines) || used > maxWrapped {
			break
		}
		var more string
		if more, rest = cutWord(lines[used]); more == "" || isKeyType(more) {
			break
		}
		blob += more
	}
	switch {
	case err != nil:
		return key, 0, err
	case key.key.Type() != kind:
		return key, 0, fmt.Errorf("the key is of type %s, not %s", key.key.Type(), kind)
	case holdsKey(rest):
		return key, 0, errors.New("two keys are on one line")
	}
	key.comment = rest
	return key, used, nil
}

// parseOptions reads what stands before the key's type.
func parseOptions(line string) (options, rest string, err error) {
	hasBlob := strings.Contains(line, " AAAA")
	switch word, _ := cutWord(line); {
	case !hasBlob && (strings.Contains(line, "SHA256:") || strings.Contains(line, "MD5:")):
		return "", "", errors.New("this is a fingerprint, not a key")
	case isKeyType(word):
		return "", line, nil
	case !hasBlob:
		return "", "", errors.New("this is not an SSH public key")
	}
	all, rest, err := cutOptions(line)
	if err == nil {
		err = checkOptions(all)
	}
	return strings.Join(slices.DeleteFunc(all, func(option string) bool { return option == "" }), ","), rest, err
}

func cutWord(text string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimSpace(text), " ")
	return word, strings.TrimSpace(rest)
}

const postQuantum = "ssh-mldsa44-ed25519@openssh.com"

var keyTypes = []string{
	ssh.KeyAlgoED25519, ssh.KeyAlgoRSA, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
	ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256, "ssh-dss", postQuantum,
}

func isKeyType(word string) bool {
	return slices.Contains(keyTypes, word) || strings.HasSuffix(word, "-cert-v01@openssh.com")
}

func holdsKey(comment string) bool {
	return slices.ContainsFunc(keyTypes, func(kind string) bool { return strings.Contains(comment, kind+" AAAA") })
}

func decodeBlob(text string) (ssh.PublicKey, error) {
	blob, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		// A cut can fall anywhere in a group of four characters.
		if _, err := base64.StdEncoding.DecodeString(text[:len(text)/4*4]); err == nil {
			return nil, ErrCutShort
		}
		return nil, errors.New("the key has characters that base64 does not use")
	}
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		if endsEarly(blob) {
			return nil, ErrCutShort
		}
		return nil, errors.New("the key is damaged")
	}
	return key, checkUsable(key)
}

// endsEarly reports whether a blob's last field is incomplete, or it has no key after its type.
func endsEarly(blob []byte) bool {
	fields := 0
	for ; len(blob) > 0; fields++ {
		var next struct {
			Field []byte
			Rest  []byte `ssh:"rest"`
		}
		if ssh.Unmarshal(blob, &next) != nil {
			return true
		}
		blob = next.Rest
	}
	return fields < 3
}
