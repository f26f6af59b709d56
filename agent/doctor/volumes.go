package doctor

import (
	"cmp"
	"os"
	"strings"

	"sagent/agent"
	"sagent/agent/internal/slurmauth"
	"sagent/agent/internal/volumes"
	"sagent/agent/status"
)

type volumeFacts struct {
	volumes []status.Volume
	err     error
}

// askVolumes relies on the daemon where that knows of a stall, since on some volumes a process that has hung cannot even exit.
func (o Options) askVolumes() (f volumeFacts) {
	if o.daemon != nil && len(status.Stalled(o.daemon.Volumes)) > 0 {
		return volumeFacts{volumes: o.daemon.Volumes}
	}
	f.volumes, f.err = volumes.Check()
	return f
}

// neededPaths are those that the checks read, and that may be on a volume. Finding them touches none.
func (o Options) neededPaths() []string {
	jail := cmp.Or(o.Jail, soperatorJail)
	if o.daemon != nil && o.daemon.Jail != nil {
		jail = o.daemon.Jail.Dir
	}
	homes, _ := os.Readlink("/home") // it is no link on most nodes
	all := []string{"/home", homes, jail + "/home", jail + ".upper/home", o.StateDir, o.HostKeyDir, o.SSHDConfig, o.SlurmKey, slurmauth.LocalConf}
	if o.daemon != nil {
		all = append(all, agent.Pod().StateDir)
		if o.daemon.Jail != nil {
			for _, m := range o.daemon.Jail.Mounts {
				if m.Path == "/home" && m.Source != nil {
					all = append(all, *m.Source)
				}
			}
		}
	}
	return all
}

func checkVolumes(n *node) Result { return n.volumes.judge() }

func (f volumeFacts) judge() Result {
	pathsOf := func(all []status.Volume) (text string) {
		for _, v := range all {
			text += ", " + v.Path
		}
		return strings.TrimPrefix(text, ", ")
	}
	switch stalled := status.Stalled(f.volumes); {
	case len(stalled) == 1:
		return failed(stalled[0].Fault().Message, stalled[0].Fault().Hint)
	case len(stalled) > 1:
		return failed("the volumes at "+pathsOf(stalled)+" do not answer", stalled[0].Fault().Hint)
	case f.err != nil:
		return unchecked("cannot list the mounts: "+f.err.Error(), "mount /proc")
	case len(f.volumes) == 0:
		return skipped("there is no network volume")
	}
	return ok("each network volume answers: " + pathsOf(f.volumes))
}
