package team

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// column is what a sheet's cells say about a column whose label is no field.
type column struct {
	hasKey, hasText bool
	// mayHoldIDs is false while all cells are row numbers, which are below any person's uid.
	mayHoldIDs bool
}

// scanRows stops counting past the limit.
func scanRows(rows *csv.Reader, width int) (n int, content []column) {
	const firstUID = 1000
	publicKey := regexp.MustCompile(`(ssh|ecdsa|sk)-\S+[\s\x{a0}]+AAAA|BEGIN [A-Z2 ]*PUBLIC KEY`)
	content, rows.ReuseRecord = make([]column, width), true
	for n <= MaxMembers {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil && isBlank(row) {
			continue
		}
		n++
		for i, text := range row[:min(len(row), width)] {
			c := &content[i]
			if text = strings.TrimSpace(text); text == "" {
				continue
			}
			c.hasText = true
			c.hasKey = c.hasKey || ((strings.Contains(text, "AAAA") || strings.Contains(text, "PUBLIC KEY")) && publicKey.MatchString(text))
			if !c.mayHoldIDs {
				number, err := strconv.Atoi(text)
				c.mayHoldIDs = err != nil || number >= firstUID
			}
		}
	}
	return n, content
}

// holdsKeys goes by the label only for an empty column, so that deleting the last key revokes it.
func (c column) holdsKeys(label string) bool {
	return c.hasKey || (!c.hasText && hasWord(label, "key", "keys", "pubkey") && hasWord(label, "ssh", "public", "pubkey"))
}

func hasWord(label string, words ...string) bool {
	inLabel := strings.FieldsFunc(strings.ToLower(label), func(c rune) bool { return c < 'a' || c > 'z' })
	return slices.ContainsFunc(inLabel, func(word string) bool { return slices.Contains(words, word) })
}

// readKeyColumn returns "" for a column whose keys may be meant not to work.
func (r *reader) readKeyColumn(line int, label string, c column) field {
	switch {
	case !hasWord(label, "old", "former", "previous", "revoked", "removed", "lost", "expired", "host"):
		r.file.Warnings = append(r.file.Warnings, fmt.Sprintf("the column %.40q is read as ssh_keys", label))
		return keysField
	case c.hasKey:
		r.refuse(line, fmt.Sprintf("the column %.40q has public keys, and it is not clear whether they may log in", label), "call it ssh_keys if they may, and otherwise delete it")
	}
	return ""
}
