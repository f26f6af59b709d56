package agent

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sagent/agent/internal/sackd"
	"sagent/internal/textfile"
)

// people tells the ids of those who may log in from those of services.
type people struct {
	root  string
	slurm sackd.User
}

// isUser leaves out the owner that Debian's Slurm packages give a key, unless somebody here has that uid.
func (p people) isUser(uid int) bool {
	const debianSlurm = 64030
	if uid == debianSlurm && uid != p.slurm.UID {
		return slices.ContainsFunc(p.table("passwd"), func(f []string) bool { return f[2] == strconv.Itoa(uid) && f[0] != DefaultSlurmUser })
	}
	return isPerson(uid, p.slurm.UID)
}

// inGroup reports whether a group may hold a person. One above the system's range may be a directory's.
func (p people) inGroup(gid int) bool {
	if gid == 0 || gid == p.slurm.GID {
		return false
	}
	var members []string
	for _, f := range p.table("group") {
		if f[2] == strconv.Itoa(gid) {
			if f[0] == DefaultSlurmUser && f[3] == "" {
				return false
			}
			members = append(members, strings.Split(f[3], ",")...)
		}
	}
	return gid > lastSystemUID || slices.ContainsFunc(p.table("passwd"), func(f []string) bool {
		uid, _ := strconv.Atoi(f[2])
		return isPerson(uid, p.slurm.UID) && (f[3] == strconv.Itoa(gid) || slices.Contains(members, f[0]))
	})
}

// table returns the lines of an account file that have four fields or more.
func (p people) table(name string) (lines [][]string) {
	text, _ := textfile.ReadFile(filepath.Join(p.root, "etc", name), 64<<20) // without it, none of its users logs in
	for line := range strings.SplitSeq(string(text), "\n") {
		if f := strings.Split(line, ":"); len(f) >= 4 {
			lines = append(lines, f)
		}
	}
	return lines
}
