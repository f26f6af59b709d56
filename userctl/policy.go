package userctl

import (
	"path"
	"strconv"
	"strings"
	"syscall"

	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/homes"
)

const (
	noHome     = "/nonexistent"
	noShell    = "/usr/sbin/nologin"
	nogroupGID = 65534
)

// policy is the site's choices in login.defs and adduser.conf.
type policy struct {
	users, systemUsers, groups IDRange
	// useraddUsers is login.defs' own range, outside which nobody gets subordinate ids.
	useraddUsers             IDRange
	subUIDs, subGIDs         subordinateRule
	setgidHomes              bool
	homeMode, systemHomeMode int
	homes, shell             string
	groupHomes, letterHomes  bool
	skel, skelIgnore         string
	// ownGroups gives each user a group. Without it the common group is their primary one.
	ownGroups                  bool
	commonGroup, commonGID     string
	addExtraGroups             bool
	extraGroups                string
	minDays, maxDays, warnDays string
}

// defaultPolicy is Debian's.
func defaultPolicy() policy {
	subordinates := subordinateRule{ids: IDRange{100000, 600100000}, count: 65536}
	return policy{
		users: IDRange{1000, 59999}, systemUsers: IDRange{100, 999}, groups: IDRange{1000, 59999},
		useraddUsers: IDRange{1000, 60000}, subUIDs: subordinates, subGIDs: subordinates,
		homeMode: 0o700, systemHomeMode: 0o755,
		homes: "/home", shell: "/bin/bash", skel: "/etc/skel", skelIgnore: `\.(dpkg|ucf)-(old|new|dist|save)$`,
		ownGroups: true, commonGroup: "users", extraGroups: "users",
	}
}

// isSystem tells services from people. Debian keeps 60000 to 65535 for the
// former, and ids above that are often a company's own.
func (p policy) isSystem(id int) bool {
	return id == 0 || (!p.users.has(id) && (id < 1000 || IDRange{60000, 65535}.has(id)))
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
	t := &homes.Template{Mode: uint32(p.homeMode), Skeleton: p.skel, Ignore: p.skelIgnore}
	if system {
		t = &homes.Template{Mode: uint32(p.systemHomeMode)}
	}
	if p.setgidHomes {
		t.Mode |= syscall.S_ISGID
	}
	return t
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
