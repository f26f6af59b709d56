package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"sagent/agent/internal/jailfs"
	"sagent/agent/status"

	"golang.org/x/sys/unix"
)

type jailFacts struct {
	dir    string
	filled bool
	err    error
	// owner and mode are those of its top.
	owner, mode uint32
	readOnly    bool
	// free is the share of its volume that is left, in bytes or in inodes.
	free float64
	// status is what the daemon reports, or nil.
	status *status.Jail
	// mounted and unmounted are the usual mounts, as seen from here.
	mounted, unmounted []string
}

func checkJail(n *node) Result {
	if n.jail == "" {
		return skipped("there is no jail")
	}
	f := jailFacts{dir: n.jail, free: 1}
	if n.daemon != nil {
		f.status = n.daemon.Jail
	}
	var top unix.Stat_t
	var volume unix.Statfs_t
	if f.err = cmp.Or(unix.Stat(f.dir, &top), unix.Statfs(f.dir, &volume)); f.err == nil {
		f.filled, f.err = jailfs.Filled(f.dir)
	}
	f.owner, f.mode, f.readOnly = top.Uid, top.Mode&0o777, volume.Flags&unix.ST_RDONLY != 0
	for _, amount := range [][2]uint64{{volume.Bavail, volume.Blocks}, {volume.Ffree, volume.Files}} {
		if amount[1] > 0 {
			f.free = min(f.free, float64(amount[0])/float64(amount[1]))
		}
	}
	for _, name := range []string{"/proc", "/sys", "/dev", "/run", "/tmp", "/etc/resolv.conf", "/etc/hosts"} {
		var s unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, filepath.Join(f.dir, name), 0, 0, &s) == nil && s.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			f.mounted = append(f.mounted, name)
		} else {
			f.unmounted = append(f.unmounted, name)
		}
	}
	return f.judge()
}

func (f jailFacts) judge() Result {
	const nearlyFull = 0.01
	switch {
	case f.err != nil:
		return failed(fmt.Sprintf("cannot read %s: %v", f.dir, f.err), "mount the shared volume there, and check its file server")
	case !f.filled:
		return failed(f.dir+" is not filled", "run `sagent jail populate`; it resumes a copy that was cut off")
	case f.owner != 0 || f.mode&0o077 != 0o055:
		return failed(fmt.Sprintf("%s has uid %d and mode %04o, so sshd lets nobody in", f.dir, f.owner, f.mode), "give it to root, with mode 0755")
	}
	r := f.judgeMounts()
	switch {
	case r.State != OK:
		return r
	case f.readOnly:
		return warning(f.dir+" is read-only, so no user can be added and no home written", "mount the volume read-write")
	case f.free < nearlyFull:
		return warning(fmt.Sprintf("%s has %.1f%% of its bytes or inodes left", f.dir, 100*f.free), "free some, or grow the volume; `sagent user` cannot change accounts on a full one")
	}
	return r
}

func (f jailFacts) judgeMounts() Result {
	switch {
	case f.status == nil && f.mounted == nil:
		return ok(f.dir + " is filled; nothing is mounted in it that can be seen from here")
	case f.status == nil && f.unmounted != nil:
		return failed("nothing is mounted on the jail's "+strings.Join(f.unmounted, ", "), "restart the pod, whose entrypoint mounts them")
	case f.status == nil:
		return ok(f.dir + " is filled and has its mounts")
	case f.status.State != "ready":
		return failed("the daemon is still "+f.status.State+", and has not mounted the jail", "see `sagent status`; a --jail-hook may hang")
	}
	var missing []status.Mount
	for _, m := range f.status.Mounts {
		if !m.Mounted {
			missing = append(missing, m)
		}
	}
	if missing != nil {
		m := missing[0]
		return failed(m.Path+" is not mounted"+andMore(len(missing))+": "+*cmp.Or(m.Error, new("no reason is known")),
			"move away what the jail has at "+m.Path+", and check that the container has the source; the daemon then mounts it again")
	}
	return ok(fmt.Sprintf("%s is filled and has its %d mounts", f.status.Dir, len(f.status.Mounts)))
}
