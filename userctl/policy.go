package userctl

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/textfile"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/disk"
	"sagent/userctl/internal/homes"
)

const (
	maxConfigSize = 1 << 20

	noHome     = "/nonexistent"
	noShell    = "/usr/sbin/nologin"
	nogroupGID = 65534
)

// policy is the site's choices in login.defs and adduser.conf.
type policy struct {
	users, systemUsers, groups idRange
	subUIDs, subGIDs           idRange
	subUIDCount, subGIDCount   int
	homeMode, systemHomeMode   int
	homes, shell               string
	groupHomes, letterHomes    bool
	skel, skelIgnore           string
	// ownGroups gives each user a group. Without it the common group is their primary one.
	ownGroups                  bool
	commonGroup, commonGID     string
	addExtraGroups             bool
	extraGroups                string
	minDays, maxDays, warnDays string
}

// defaultPolicy is Debian's.
func defaultPolicy() policy {
	return policy{
		users: idRange{1000, 59999}, systemUsers: idRange{100, 999}, groups: idRange{1000, 59999},
		subUIDs: idRange{100000, 600100000}, subGIDs: idRange{100000, 600100000},
		subUIDCount: 65536, subGIDCount: 65536,
		homeMode: 0o700, systemHomeMode: 0o755,
		homes: "/home", shell: "/bin/bash", skel: "/etc/skel", skelIgnore: `\.(dpkg|ucf)-(old|new|dist|save)$`,
		ownGroups: true, commonGroup: "users", extraGroups: "users",
	}
}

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
	if end < 0 {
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

func (p *policy) settings() map[string]func(string) error {
	id := func(to *int) func(string) error { return number(to, 10) }
	return map[string]func(string) error{
		"UID_MIN": id(&p.users.first), "FIRST_UID": id(&p.users.first), "UID_MAX": id(&p.users.last), "LAST_UID": id(&p.users.last),
		"GID_MIN": id(&p.groups.first), "FIRST_GID": id(&p.groups.first), "GID_MAX": id(&p.groups.last), "LAST_GID": id(&p.groups.last),
		"SYS_UID_MIN": id(&p.systemUsers.first), "FIRST_SYSTEM_UID": id(&p.systemUsers.first),
		"SYS_UID_MAX": id(&p.systemUsers.last), "LAST_SYSTEM_UID": id(&p.systemUsers.last),
		"SUB_UID_MIN": id(&p.subUIDs.first), "SUB_UID_MAX": id(&p.subUIDs.last), "SUB_UID_COUNT": id(&p.subUIDCount),
		"SUB_GID_MIN": id(&p.subGIDs.first), "SUB_GID_MAX": id(&p.subGIDs.last), "SUB_GID_COUNT": id(&p.subGIDCount),
		"HOME_MODE": number(&p.homeMode, 8), "DIR_MODE": number(&p.homeMode, 8), "SYS_DIR_MODE": number(&p.systemHomeMode, 8),
		"DHOME": word(&p.homes), "DSHELL": word(&p.shell), "GROUPHOMES": yes(&p.groupHomes), "LETTERHOMES": yes(&p.letterHomes),
		"SKEL": verbatim(&p.skel), "SKEL_IGNORE_REGEX": verbatim(&p.skelIgnore),
		"USERGROUPS": yes(&p.ownGroups), "USERS_GROUP": word(&p.commonGroup), "USERS_GID": word(&p.commonGID),
		"ADD_EXTRA_GROUPS": yes(&p.addExtraGroups), "EXTRA_GROUPS": word(&p.extraGroups),
		"PASS_MIN_DAYS": days(&p.minDays), "PASS_MAX_DAYS": days(&p.maxDays), "PASS_WARN_AGE": days(&p.warnDays),
	}
}

func number(to *int, base int) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		n, err := strconv.ParseUint(value, base, 32)
		if err != nil {
			return errors.New("is not a number")
		}
		*to = int(n)
		return nil
	}
}

func verbatim(to *string) func(string) error {
	return func(value string) error {
		*to = value
		return nil
	}
}

// word is for a value that goes into an account file.
func word(to *string) func(string) error {
	return func(value string) error {
		if accounts.CheckText("", value) != nil {
			return errors.New("has a colon or a control character")
		} else if value != "" {
			*to = value
		}
		return nil
	}
}

func days(to *string) func(string) error {
	return func(value string) error {
		if *to = ""; value == "-1" { // login.defs' word for "not set"
			return nil
		}
		return word(to)(value)
	}
}

func yes(to *bool) func(string) error {
	return func(value string) error {
		*to = value != "" && value != "0" && !strings.EqualFold(value, "no")
		return nil
	}
}

// isSystem tells services from people. Debian keeps 60000 to 65535 for the
// former, and ids above that are often a company's own.
func (p policy) isSystem(id int) bool {
	return id == 0 || (!p.users.has(id) && (id < 1000 || idRange{60000, 65535}.has(id)))
}

func (p policy) homeOf(user, group string) string {
	dir := p.homes
	if p.groupHomes {
		dir = path.Join(dir, group)
	}
	if p.letterHomes {
		dir = path.Join(dir, string([]rune(user)[0]))
	}
	return path.Join("/", dir, user)
}

func (p policy) template(system bool) *homes.Template {
	if system {
		return &homes.Template{Mode: uint32(p.systemHomeMode)}
	}
	return &homes.Template{Mode: uint32(p.homeMode), Skeleton: p.skel, Ignore: p.skelIgnore}
}

// common returns the group that every person is in, or nil.
func (p policy) common(groups *accounts.Table) accounts.Row {
	if gid, err := strconv.Atoi(p.commonGID); err == nil {
		return groups.Find(groups.NameOf(gid))
	}
	return groups.Find(p.commonGroup)
}

// usualGroups are those that adduser puts every person in. Whatever it says,
// sudo and docker are given only when asked for.
func (p policy) usualGroups(groups *accounts.Table) (names []string) {
	if row := p.common(groups); row != nil && p.ownGroups {
		names = append(names, row[0])
	}
	for name := range strings.FieldsSeq(p.extraGroups) {
		if p.addExtraGroups && name != "sudo" && name != "docker" && groups.Find(name) != nil {
			names = append(names, name)
		}
	}
	return names
}
