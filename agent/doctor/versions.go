package doctor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"sagent/agent/internal/slurmrpc"
	"sagent/agent/status"
	"sagent/internal/slurm"
)

// askVersion returns 0 for a release before 23.11.
func (n *node) askVersion() (slurmrpc.Version, error) {
	// Even --version insists on a config, and there may be none.
	dir, err := n.tempDir()
	if err != nil {
		return 0, err
	}
	stub := slurm.Cluster{Conf: filepath.Join(dir, "version.conf")}
	text := "ClusterName=none\nSlurmctldHost=localhost\n"
	if !n.munge { // the default is MUNGE's plugin, which a build may lack
		text += "AuthType=auth/slurm\nCredType=cred/slurm\n"
	}
	if err := os.WriteFile(stub.Conf, []byte(text), 0o600); err != nil {
		return 0, err
	}
	text, err = ask(n, stub.Version)
	version, _ := slurmrpc.ParseVersion(text)
	return version, err
}

type versionFacts struct {
	contact contact
	// here and there are 0 when not known.
	here, there slurmrpc.Version
	err         error // from asking here
}

func checkVersions(n *node) Result {
	f := versionFacts{contact: n.contact()}
	f.here, f.err = n.version()
	settings, _ := afterContact(n, n.settings) // the sackd check reports the error
	f.there, _ = slurmrpc.ParseVersion("slurm " + settings.Version)
	return f.judge()
}

func (f versionFacts) judge() Result {
	const fix = "use an image with the controller's Slurm release or one of the three before it"
	both := fmt.Sprintf("Slurm is %s here and %s on the controller", f.here, f.there)
	switch {
	case errors.Is(f.err, exec.ErrNotFound):
		return failed("Slurm's commands are not installed, or not on the PATH", "install them; on Debian that is the package slurm-client")
	case f.err != nil:
		return failed("cannot tell Slurm's release: "+f.err.Error(), "check that `scontrol --version` runs")
	case f.contact.Code == status.VersionMismatch:
		return f.contact.failure()
	case f.here == 0:
		return warning("Slurm here is older than 23.11, which has the first sackd", fix)
	case f.there == 0:
		return skipped(fmt.Sprintf("Slurm here is %s; the controller's release is not known", f.here))
	case f.here > f.there || f.there-f.here > slurmrpc.Span:
		return failed(both, fix)
	case f.there-f.here == slurmrpc.Span:
		return warning(both+", whose next release will not talk to it", "upgrade this image before the controller")
	}
	return ok(both)
}
