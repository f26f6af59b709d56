package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"sagent/internal/hint"
	"sagent/internal/textfile"
	"sagent/userctl"
)

// StateSettings say what a pod keeps beyond its own life, and which ids it may give out.
type StateSettings struct {
	// Dir is on a volume that all replicas share. Without it, a pod without a jail keeps nothing.
	Dir string
	IDs userctl.IDRange
	// WorkerKey and WorkerKnownHosts are files for SSH connections to the workers.
	WorkerKey, WorkerKnownHosts string
}

// stateParent is the directory in which the chart mounts the state volume.
const stateParent = "/var/lib/sagent"

func (s StateSettings) hostKeyDir() string { return filepath.Join(s.Dir, "host-keys") }

func (p *plan) validateState() (err error) {
	s := &p.State
	for _, path := range []*string{&s.Dir, &s.WorkerKey, &s.WorkerKnownHosts} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	switch jailed := p.Jail.Dir != ""; {
	case err != nil:
		return err
	case jailed && s.Dir != "":
		return hint.With(errors.New("--state-dir cannot be used with --jail"), "leave it out; a jail holds the accounts and the host keys itself")
	case jailed && s.WorkerKey != "":
		return hint.With(errors.New("--worker-key cannot be used with --jail"), "leave it out; the jail's root has a key that the jail's workers accept")
	case jailed && s.WorkerKnownHosts != "":
		p.Jail.Binds = append([]string{s.WorkerKnownHosts + ":" + workerKnownHostsLink + ":ro"}, p.Jail.Binds...)
	case s.Dir != "" && p.HostKeyDir == "":
		p.HostKeyDir = s.hostKeyDir()
	}
	return nil
}

// openState gives the pod what it keeps on the state volume. It returns nil without one.
func (d *daemon) openState(ctx context.Context) (*stateVolume, error) {
	p := d.plan
	if err := publishPod(p.pod()); err != nil {
		return nil, err
	}
	if p.jail != nil {
		// For `kubectl exec`, which is outside the jail. Sessions do not need it, and the root file system may be read-only.
		if p.env.inContainer() {
			_ = StateSettings{WorkerKey: jailRoot + "/root/.ssh/id_ecdsa", WorkerKnownHosts: p.State.WorkerKnownHosts}.linkRootSSH("/")
		}
		return nil, nil
	}
	if p.State.Dir != "" {
		if err := protectStateDir(p.State.Dir); err != nil {
			return nil, err
		}
		if err := d.moveStateFromHomes(); err != nil {
			return nil, err
		}
	}
	if err := p.State.linkRootSSH("/"); err != nil {
		d.log.Warn("root may not be able to log in to the workers: "+textfile.Plain(err).Error(), "hint", "/root and /etc/ssh must be writable")
	}
	if p.State.Dir == "" {
		return nil, nil
	}
	return d.followAccounts(ctx), nil
}

// protectStateDir makes sure that no user can enter or replace dir. A new volume is often open to all.
func protectStateDir(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot make the state directory: %w", textfile.Plain(err)), "--state-dir must be on a volume that root can write to")
	}
	// A volume may refuse a new mode, and the kubelet undoes it for fsGroup. The container's own directory stays closed.
	if filepath.Dir(dir) == stateParent {
		_ = os.Chmod(stateParent, 0o700)
	}
	_ = os.Chmod(dir, 0o700)
	if open := openToUsers(dir); open != "" {
		return hint.With(fmt.Errorf("users could change the accounts in %s, since %s is not root's alone", dir, open),
			"give --state-dir a volume of its own, and mount it at "+stateParent+"/state")
	}
	return nil
}

func isMountPoint(dir string) bool { return !sameMount(dir, filepath.Dir(dir)) }

// openToUsers names the directory through which a user could enter dir or rename
// it, or returns "". It goes down from /, until a directory lets only root in.
func openToUsers(dir string) string {
	var path []string
	for at := dir; at != "/"; at = filepath.Dir(at) {
		path = append([]string{at}, path...)
	}
	for i, at := range path {
		var stat syscall.Stat_t
		switch err := syscall.Stat(at, &stat); {
		case err != nil || int(stat.Uid) != os.Geteuid() && stat.Uid != 0:
			return at
		case stat.Mode&0o077 == 0:
			return ""
		// Nobody can rename a mount point, or another's entry of a sticky directory.
		case i+1 == len(path) || (stat.Mode&0o022 != 0 && stat.Mode&syscall.S_ISVTX == 0 && !isMountPoint(path[i+1])):
			return at
		}
	}
	return dir
}
