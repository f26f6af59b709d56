package sessions

import (
	"slices"

	"github.com/prometheus/procfs"
)

// JobClient is a running srun or salloc. Its job ends when it does.
type JobClient struct {
	Command  string
	PID, UID int
	parent   int
}

// JobClients returns all that /proc shows, whether or not they belong to a session.
func JobClients() (found []JobClient) {
	all, _ := procfs.AllProcs() // without /proc none is known
	for _, p := range all {
		stat, err := p.Stat()
		if err != nil || stat.State == "Z" || (stat.Comm != "srun" && stat.Comm != "salloc") {
			continue
		}
		if status, err := p.NewStatus(); err == nil {
			found = append(found, JobClient{stat.Comm, p.PID, int(status.UIDs[0]), stat.PPID})
		}
	}
	// Each srun forks a copy of itself, which cleans up if the first is killed.
	return slices.DeleteFunc(slices.Clone(found), func(c JobClient) bool {
		return slices.ContainsFunc(found, func(p JobClient) bool { return p.PID == c.parent && p.Command == c.Command })
	})
}
