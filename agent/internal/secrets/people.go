package secrets

import (
	"slices"
	"strconv"
	"strings"

	"sagent/agent/internal/slurmuser"
	"sagent/internal/passwd"
)

// people tells the ids of those who may log in from those of services.
type people struct {
	root  string
	slurm *slurmuser.Account
}

// isUser leaves out the owner that Debian's Slurm packages give a key, unless somebody here has that uid.
func (p people) isUser(uid int) bool {
	const debianSlurm = 64030
	if uid == debianSlurm && p.slurm.IsPerson(uid) {
		return p.anyUser(func(u passwd.Entry) bool { return u.UID == uid && u.Name != slurmuser.DefaultName })
	}
	return p.slurm.IsPerson(uid)
}

// inGroup reports whether a group may hold a person. One above the system's range may be a directory's.
func (p people) inGroup(gid int) bool {
	if gid == 0 || gid == p.slurm.User().GID {
		return false
	}
	var members []string
	groups, _ := passwd.ReadFile(p.root, "group") // without it, no group has members
	for _, f := range passwd.Fields(groups) {
		if len(f) >= 4 && f[2] == strconv.Itoa(gid) {
			if f[0] == slurmuser.DefaultName && f[3] == "" {
				return false
			}
			members = append(members, strings.Split(f[3], ",")...)
		}
	}
	return gid >= passwd.FirstUserID || p.anyUser(func(u passwd.Entry) bool {
		return p.slurm.IsPerson(u.UID) && (u.GID == gid || slices.Contains(members, u.Name))
	})
}

func (p people) anyUser(is func(passwd.Entry) bool) bool {
	users, _ := passwd.Read(p.root) // without it, none of its users logs in
	return slices.ContainsFunc(users, is)
}
