package team

import (
	"fmt"
	"slices"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/spelling"
)

// A status field says whether its user may log in. A sheet may have several,
// so each label is a field of its own.
const (
	plainStatus    = "status"
	positiveStatus = "active enabled activated"
	negatedStatus  = "inactive disabled deactivated locked suspended blocked left terminated offboarded expired"
	// qualifiers may stand before a label, as in "Account Status" and is_active.
	qualifiers = "is still currently account user member login access cluster employee employment"
)

// The values of a status field. The first two depend on its label, and the others do not.
const (
	yesWords = "yes y true on 1 ✓ ✔"
	noWords  = "no n false off 0"
	inWords  = "active enabled activated current unlocked"
	outWords = "inactive notactive disabled deactivated locked suspended blocked left terminated offboarded expired " +
		"departed former removed revoked deleted"
)

func isOneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

func (f field) isStatus() bool {
	return f == plainStatus || isOneOf(string(f), positiveStatus) || f.isNegated()
}

func (f field) isNegated() bool { return isOneOf(string(f), negatedStatus) }

// statusOf returns "" for a label that names no status field.
func statusOf(label string) field {
	label = strings.TrimRight(normalizeLabel(label), "?:")
	for _, qualifier := range append(strings.Fields(qualifiers), "") {
		if rest, ok := strings.CutPrefix(label, qualifier); ok && field(rest).isStatus() {
			return field(rest)
		}
	}
	return ""
}

// likelyStatus returns the status field that a label is one typo away from, or "".
func likelyStatus(label string) field {
	all := []field{activeField, plainStatus, "enabled", "inactive", "disabled", "suspended"}
	if i := slices.IndexFunc(all, func(f field) bool { return spelling.Typos(normalizeLabel(label), string(f)) <= 1 }); i >= 0 {
		return all[i]
	}
	return ""
}

// parseStatus reports whether the user may log in.
func parseStatus(f field, text string) (bool, error) {
	word := normalizeLabel(text)
	switch {
	case isOneOf(word, inWords):
		return true, nil
	case isOneOf(word, outWords):
		return false, nil
	case isOneOf(word, yesWords), word == "x" && f != plainStatus:
		return !f.isNegated(), nil
	case isOneOf(word, noWords):
		return f.isNegated(), nil
	case word == "" && f.isNegated():
		return true, nil
	}
	values := "yes or no"
	if f == plainStatus {
		values = "active or inactive"
	}
	if word == "" {
		return false, hint.With(fmt.Errorf("%s is blank, which does not say whether the user may log in", f), "write "+values)
	}
	return false, hint.With(fmt.Errorf("%s is %.24q, which does not say whether the user may log in", f, text),
		"write "+values+", or rename the column if it means something else")
}

// checkIgnored refuses a cell that makes its user inactive, in a column that is not read but sounds like a status.
func checkIgnored(label, text string) error {
	if squeezed := normalizeLabel(label); !strings.Contains(squeezed, "stat") && !strings.Contains(squeezed, "activ") {
		return nil
	} else if word := normalizeLabel(text); !isOneOf(word, outWords) && (word != "no" || strings.Contains(squeezed, "stat")) {
		return nil
	}
	return hint.With(fmt.Errorf("the column %.40q says %q, but is not read", clean(label), clean(text)),
		"call it active if it says who may log in, and otherwise give it a name that does not sound so")
}
