package lab

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// BuildNVML compiles the stand-in for NVML into a directory of /cluster. flags are the compiler's.
func (c *Cluster) BuildNVML(ctx context.Context, dir string, flags ...string) error {
	if err := os.MkdirAll(c.Path(dir), 0o755); err != nil {
		return err
	}
	args := []string{"-shared", "-fPIC", "-o", c.Path(dir, "libnvidia-ml.so.1"), filepath.Join(c.lab.Repo, "images/lab/nvml.c")}
	_, err := output(exec.CommandContext(ctx, "cc", append(args, flags...)...), "cc")
	return err
}

// StartVM boots an emulated two-socket machine that runs a Slurm of its own.
// On the node that it returns, `ssh vm` is root there. What is in the cluster's
// directory is in the machine's /lab.
func (c *Cluster) StartVM(ctx context.Context) (*Node, error) {
	if err := c.BuildNVML(ctx, "nvml"); err != nil {
		return nil, err
	}
	return c.boot(ctx, "numa", Spec{Command: []string{"/lab/vm-start.sh"}}, `[ "$(ssh vm sinfo --noheader --format %t)" = idle ]`)
}

// boot runs QEMU with one of vm.Dockerfile's guests, and waits for a condition.
func (c *Cluster) boot(ctx context.Context, guest string, s Spec, ready string) (*Node, error) {
	if runtime.GOARCH != "amd64" {
		return nil, Lacking{"the emulated machine runs this machine's programs, and is an x86-64 one", "run it on x86-64"}
	}
	s.Name, s.Image, s.Flags = "qemu", c.lab.stage("vm-"+guest), append(s.Flags, "--volume", c.Path()+":/cluster:ro")
	program, err := os.ReadFile(filepath.Join(c.lab.Repo, "bin/sagent"))
	err = errors.Join(err, os.WriteFile(c.Path("sagent"), program, 0o755),
		c.lab.build(ctx, "images/vm.Dockerfile", "--build-arg", "PACKAGES="+c.lab.stage("packages"), "--build-arg", "GUEST="+guest, "-t", s.Image))
	if err != nil {
		return nil, err
	}
	n, err := c.Start(ctx, s)
	if err != nil {
		return nil, err
	}
	return n, n.AwaitLong(ctx, ready)
}

// AwaitLong is Await for what an emulated machine does, which takes minutes where the real one is busy.
func (n *Node) AwaitLong(ctx context.Context, condition string) (err error) {
	for range 6 {
		if err = n.Await(ctx, condition); err == nil {
			break
		}
	}
	return err
}
