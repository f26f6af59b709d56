package doctor

import (
	"fmt"

	"golang.org/x/sys/unix"
)

type homeFacts struct {
	// dir holds the homes, or is that of the job's user.
	dir string
	// ephemeral means that dir is in the container or in its memory.
	ephemeral bool
	job       testJob
}

// seesHomes is false beside a jail, where only sessions have the homes' mounts.
func (n *node) seesHomes() bool { return n.jail == "" || n.inJail }

func checkHomes(n *node) Result {
	switch {
	case n.child("sshd") == nil && n.user == nil:
		return skipped("no sagent daemon lets people in here")
	case !n.seesHomes():
		return unchecked("the homes are in the jail", "as a user in a session, run `sagent doctor homes --run-job`")
	}
	f := homeFacts{dir: "/home", job: n.job()}
	if f.job.user != nil {
		f.dir = f.job.user.Home
	}
	var about unix.Statfs_t
	f.ephemeral = unix.Statfs(f.dir, &about) == nil && (about.Type == unix.OVERLAYFS_SUPER_MAGIC || about.Type == unix.TMPFS_MAGIC)
	return f.judge()
}

func (f homeFacts) judge() Result {
	const fix = "mount one volume for the homes, at the same path, on the login pods and on every worker"
	switch t := f.job; {
	case t.ranAsPerson() && t.SeesHome:
		return ok(t.Node + " has the same " + f.dir)
	case f.ephemeral:
		return failed(f.dir+" is on no volume, so jobs cannot see it and it goes with the container", fix)
	case !t.ranAsPerson():
		return t.notTried("only a user's job shows whether the workers have the same " + f.dir)
	case t.HomeErr != nil:
		return failed(fmt.Sprintf("%s cannot write in %s: %v", t.user.Name, f.dir, t.HomeErr), "check that the home exists and is the user's, and that its volume is writable and has room")
	}
	return failed(fmt.Sprintf("%s does not have this node's %s, so jobs cannot start there or write their output", f.job.Node, f.dir), fix)
}
