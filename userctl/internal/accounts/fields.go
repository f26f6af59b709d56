package accounts

import (
	"fmt"
	"math"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"sagent/internal/hint"
)

const (
	maxNameLength = 32
	// maxTextLength keeps a line of passwd well below the 32 KiB that shadow's tools can rewrite.
	maxTextLength = 4096
)

// CheckName refuses a name that the account files cannot hold. what is "user" or "group".
func CheckName(what, name string) error {
	var flaw string
	switch {
	case name == "":
		flaw = "is empty"
	case len(name) > maxNameLength:
		flaw = fmt.Sprintf("is longer than %d bytes", maxNameLength)
	case strings.ContainsAny(name[:1], "-+~#") || strings.Trim(name, ".") == "":
		flaw = "cannot start with " + name[:1]
	case strings.Trim(name, "0123456789") == "":
		flaw = "would be taken for a " + what[:1] + "id"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(c rune) bool {
		return unicode.IsSpace(c) || !unicode.IsPrint(c) || strings.ContainsRune(`:,/"'`, c)
	}):
		flaw = "has a space, colon, comma, slash, quote or control character"
	default:
		return nil
	}
	next := "choose a name such as alice or first.last"
	if what == "group" {
		next = "use a name such as research"
	}
	return hint.With(fmt.Errorf("the %s name %.34q %s", what, name, flaw), next)
}

// CheckNew refuses a valid name that shadow's tools would not make, and unless
// unusual is allowed, one that is more likely a mistake than meant.
func CheckNew(what, name string, unusual bool) error {
	if strings.ContainsAny(name, "#;") {
		return hint.With(fmt.Errorf("the %s name %q has a # or a semicolon, which shadow's tools refuse", what, name), "leave that out")
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	stem := strings.TrimSuffix(name, "$") // as Samba's machine accounts end
	if unusual || stem != "" && strings.Contains(letters, stem[:1]) && strings.Trim(stem, letters+"0123456789.-") == "" {
		return nil
	}
	return hint.With(fmt.Errorf("the %s name %q is unusual", what, name),
		UsualNames+", or pass --allow-bad-names")
}

// UsualNames is the rule for new names.
const UsualNames = "start with a letter and use letters, digits, '.', '_' and '-'"

// CheckText refuses what would end a field or a line, is too long for one, or is garbled.
func CheckText(what, value string) error {
	if len(value) > maxTextLength {
		return hint.With(fmt.Errorf("the %s is longer than %d bytes", what, maxTextLength), "shorten it")
	} else if !utf8.ValidString(value) {
		return hint.With(fmt.Errorf("the %s is not UTF-8", what), "use a terminal with a UTF-8 locale")
	}
	if strings.ContainsFunc(value, func(c rune) bool { return c == ':' || unicode.IsControl(c) }) {
		return hint.With(fmt.Errorf("the %s has a colon or a control character", what), "remove it: the account files cannot hold one")
	}
	return nil
}

// CheckPath is CheckText for an absolute path, or none.
func CheckPath(what, value string) error {
	if err := CheckText(what, value); err != nil || value == "" || path.IsAbs(value) {
		return err
	}
	return hint.With(fmt.Errorf("the %s %.60q is not an absolute path", what, value), "start it with /")
}

// CheckID refuses what is no uid or gid.
func CheckID(id int) error {
	if id < 0 || id >= math.MaxUint32 {
		return hint.With(fmt.Errorf("%d is not a valid id", id), "use a number from 0 to 4294967294")
	}
	return nil
}
