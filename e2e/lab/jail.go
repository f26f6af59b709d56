package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// JailDir is where pods mount the jail. Every node also has it at /shared/jail.
const JailDir = "/mnt/jail"

// Jail is a cluster's shared root file system.
type Jail struct {
	cluster *Cluster
	// Shared is where /shared is on this machine.
	Shared string
}

// NewJail makes an empty jail volume.
func (c *Cluster) NewJail(ctx context.Context) (Jail, error) {
	shared, err := c.SharedDir(ctx)
	return Jail{c, shared}, errors.Join(err, c.Laptop.Run(ctx, "mkdir", "/shared/jail").Err())
}

// Fill runs the product's jail image as it is.
func (j Jail) Fill(ctx context.Context) error {
	l := j.cluster.lab
	_, err := l.podman(ctx, "run", "--rm", "--timeout", seconds(commandLimit), "--network", "none", "--volume", j.Shared+"/jail:"+JailDir, l.JailImage)
	return err
}

// Flags give a container the jail, and the right to mount.
func (j Jail) Flags() []string {
	return []string{
		"--volume", j.Shared + "/jail:" + JailDir, "--cap-add", "SYS_ADMIN",
		"--security-opt", "apparmor=unconfined", // the default profile forbids mounts
	}
}

// StartLogin runs the login image as it is, with `daemon --jail`. Unless l is
// Bare, that gets the controller's name and the key.
func (j Jail) StartLogin(ctx context.Context, l Login) (*Node, error) {
	flags := j.Flags()
	if !l.Bare {
		flags = append(flags, "--volume", j.cluster.Path("secret")+":/etc/slurm-auth:ro",
			"--env", "SAGENT_CONTROLLER=controller", "--env", "SAGENT_SLURM_KEY="+KeyPath)
	}
	return j.cluster.StartLogin(ctx, Login{
		Name: l.Name, Bare: true, Flags: append(flags, l.Flags...), Args: slices.Concat([]string{"--jail", JailDir}, l.Args),
	})
}

// ShareAccounts gives the nodes outside the jail, such as the controller, the
// jail's accounts. Those have the Slurm user once a login pod has been ready.
func (j Jail) ShareAccounts(ctx context.Context) error {
	return j.cluster.Laptop.Shell(ctx, `groupadd --prefix /shared/jail --system --force slurm
usermod --prefix /shared/jail --gid slurm slurm
ln -sf /shared/jail/etc/{passwd,group,shadow,gshadow} /shared/etc/`).Err()
}

// StartWorker starts worker-N, whose slurmd runs under `sagent jail exec`. auth is slurm or munge.
func (j Jail) StartWorker(ctx context.Context, n int, auth string) (*Node, error) {
	return j.cluster.Start(ctx, Spec{
		Name: fmt.Sprintf("worker-%d", n), Flags: append(j.Flags(), "--cap-add", "SYS_NICE"),
		Command: []string{"tini", "--", "/lab/jail-worker.sh", auth},
	})
}
