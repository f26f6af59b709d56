package userctl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/textfile"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
)

const maxConfigSize = 1 << 20

func readPolicy(root *disk.Dir) (policy, error) {
	p := defaultPolicy()
	// adduser.conf is read last, since adduser lets it win.
	for _, name := range []string{"/etc/login.defs", "/etc/adduser.conf"} {
		text, err := root.ReadPath(name, maxConfigSize)
		if err != nil {
			return p, err
		}
		if err := p.parse(string(textfile.Normalize(text))); err != nil {
			return p, hint.With(fmt.Errorf("%s: %w", root.Path(name), err), "correct that line")
		}
	}
	return p, nil
}

// parse reads "NAME value" and "NAME=value" lines.
func (p *policy) parse(text string) error {
	settings := p.settings()
	for i, line := range strings.Split(text, "\n") {
		name, value := cutSetting(line)
		if set := settings[strings.ToUpper(name)]; set != nil {
			if err := set(value); err != nil {
				return fmt.Errorf("line %d: %s %w", i+1, name, err)
			}
		}
	}
	return nil
}

func cutSetting(line string) (name, value string) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, "= \t")
	if end < 0 || line[0] == '#' {
		return "", ""
	}
	name, value = line[:end], strings.TrimLeft(line[end:], "= \t")
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		value, _, _ = strings.Cut(value[1:], value[:1])
		return name, value
	}
	value, _, _ = strings.Cut(strings.ReplaceAll(value, "\t", " "), " #")
	return name, strings.TrimSpace(value)
}

// setter stores the value of one setting.
type setter func(value string) error

// The bases of numbers. login.defs writes them as C does, with the prefixes 0x and 0.
const asInC, octal, decimal = 0, 8, 10

func (p *policy) settings() map[string]setter {
	return map[string]setter{
		// login.defs
		"UID_MIN": number(asInC, &p.users.First, &p.useraddUsers.First), "UID_MAX": number(asInC, &p.users.Last, &p.useraddUsers.Last),
		"GID_MIN": number(asInC, &p.groups.First), "GID_MAX": number(asInC, &p.groups.Last),
		"SYS_UID_MIN": number(asInC, &p.systemUsers.First), "SYS_UID_MAX": number(asInC, &p.systemUsers.Last),
		"SUB_UID_MIN": number(asInC, &p.subUIDs.ids.First), "SUB_UID_MAX": number(asInC, &p.subUIDs.ids.Last), "SUB_UID_COUNT": number(asInC, &p.subUIDs.count),
		"SUB_GID_MIN": number(asInC, &p.subGIDs.ids.First), "SUB_GID_MAX": number(asInC, &p.subGIDs.ids.Last), "SUB_GID_COUNT": number(asInC, &p.subGIDs.count),
		"SUB_UID_DETERMINISTIC": yes(&p.subUIDs.deterministic), "SUB_UID_STORE_BY_UID": yes(&p.subUIDs.byUID),
		"SUB_GID_DETERMINISTIC": yes(&p.subGIDs.deterministic), "SUB_GID_STORE_BY_UID": yes(&p.subGIDs.byUID),
		"PASS_MIN_DAYS": days(&p.minDays), "PASS_MAX_DAYS": days(&p.maxDays), "PASS_WARN_AGE": days(&p.warnDays),
		"HOME_MODE": number(octal, &p.homeMode),

		// adduser.conf
		"FIRST_UID": number(decimal, &p.users.First), "LAST_UID": number(decimal, &p.users.Last),
		"FIRST_GID": number(decimal, &p.groups.First), "LAST_GID": number(decimal, &p.groups.Last),
		"FIRST_SYSTEM_UID": number(decimal, &p.systemUsers.First), "LAST_SYSTEM_UID": number(decimal, &p.systemUsers.Last),
		"DIR_MODE": number(octal, &p.homeMode), "SYS_DIR_MODE": number(octal, &p.systemHomeMode), "SETGID_HOME": yes(&p.setgidHomes),
		"DHOME": word(&p.homes), "DSHELL": word(&p.shell), "GROUPHOMES": yes(&p.groupHomes), "LETTERHOMES": yes(&p.letterHomes),
		"SKEL": verbatim(&p.skel), "SKEL_IGNORE_REGEX": verbatim(&p.skelIgnore),
		"USERGROUPS": yes(&p.ownGroups), "USERS_GROUP": word(&p.commonGroup), "USERS_GID": word(&p.commonGID),
		"ADD_EXTRA_GROUPS": nonZero(&p.addExtraGroups), "EXTRA_GROUPS": word(&p.extraGroups),
	}
}

func number(base int, targets ...*int) setter {
	return func(value string) error {
		if value == "" {
			return nil
		}
		n, err := parseNumber(value, base)
		if err != nil {
			return errors.New("is not a number")
		}
		for _, to := range targets {
			*to = int(n)
		}
		return nil
	}
}

func parseNumber(value string, base int) (uint64, error) {
	if digits, hex := strings.CutPrefix(strings.ToLower(value), "0x"); hex && base != decimal {
		return strconv.ParseUint(digits, 16, 32)
	} else if base == asInC && strings.HasPrefix(value, "0") {
		base = octal
	}
	return strconv.ParseUint(value, cmp.Or(base, decimal), 32)
}

// days reads a value that is no count, such as -1, as "not set". In shadow, it would make the C library skip the line.
func days(to *string) setter {
	return func(value string) error {
		*to = ""
		if n, err := parseNumber(value, asInC); err == nil && n <= math.MaxInt32 {
			*to = strconv.FormatUint(n, decimal)
		}
		return nil
	}
}

func verbatim(to *string) setter {
	return func(value string) error {
		*to = value
		return nil
	}
}

// word is for a value that goes into an account file.
func word(to *string) setter {
	return func(value string) error {
		if accounts.CheckText("", value) != nil {
			return errors.New("has a colon or a control character")
		} else if value != "" {
			*to = value
		}
		return nil
	}
}

// yes accepts only "yes" as true, like shadow and adduser.
func yes(to *bool) setter {
	return func(value string) error {
		*to = strings.EqualFold(value, "yes")
		return nil
	}
}

func nonZero(to *bool) setter {
	return func(value string) error {
		*to = value != "" && value != "0" && !strings.EqualFold(value, "no")
		return nil
	}
}
