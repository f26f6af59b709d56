package slurmauth

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sagent/agent/internal/slurmrpc"
	"sagent/agent/internal/supervise"
)

// localVersion returns the release of the Slurm that is installed here, or 0.
func (s *Sackd) localVersion(ctx context.Context) slurmrpc.Version {
	// Even --version insists on a config, and there may be none yet.
	conf := filepath.Join(s.cfg.StateDir, "version.conf")
	if os.WriteFile(conf, []byte("ClusterName=none\nSlurmctldHost=localhost\nAuthType=auth/slurm\n"), 0o644) != nil {
		return 0
	}
	defer os.Remove(conf)
	version, _ := slurmrpc.ParseVersion(s.scontrol(ctx, conf, "--version"))
	return version
}

func (s *Sackd) scontrol(ctx context.Context, conf string, args ...string) string {
	if s.cfg.Scontrol == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	output, err := s.Reaper.Output(ctx, supervise.Command{
		Argv: append([]string{s.cfg.Scontrol}, args...),
		Env:  append(s.cleanEnvironment(), "SLURM_CONF="+conf),
		Dir:  "/", User: s.cfg.User.credential(),
	})
	if err != nil {
		s.Log.Debug(err.Error(), "output", output)
	}
	return output
}

// slurmUser is the controller's SlurmUser.
type slurmUser struct {
	name string
	uid  int
}

// parseSlurmUser finds "SlurmUser = slurm(64030)" in `scontrol show config`.
func parseSlurmUser(output string) (slurmUser, bool) {
	for line := range strings.Lines(output) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == "SlurmUser" {
			name, id, _ := strings.Cut(strings.TrimSuffix(f[2], ")"), "(")
			uid, err := strconv.Atoi(id)
			return slurmUser{name, uid}, err == nil
		}
	}
	return slurmUser{}, false
}
