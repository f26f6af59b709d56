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
	if runtime.GOARCH != "amd64" {
		return nil, Lacking{"the emulated machine runs this machine's programs, and is an x86-64 one", "run it on x86-64"}
	}
	image := c.lab.stage("vm")
	program, err := os.ReadFile(filepath.Join(c.lab.Repo, "bin/sagent"))
	err = errors.Join(err, os.WriteFile(c.Path("sagent"), program, 0o755), c.BuildNVML(ctx, "nvml"),
		c.lab.build(ctx, "images/vm.Dockerfile", "--build-arg", "PACKAGES="+c.lab.stage("packages"), "-t", image))
	if err != nil {
		return nil, err
	}
	n, err := c.Start(ctx, Spec{Name: "qemu", Image: image, Flags: []string{"--volume", c.Path() + ":/cluster:ro"}, Command: []string{"/lab/vm-start.sh"}})
	if err != nil {
		return nil, err
	}
	// Each wait is for a minute, and a busy machine needs several.
	for range 5 {
		if err = n.Await(ctx, `[ "$(ssh vm sinfo --noheader --format %t)" = idle ]`); err == nil {
			break
		}
	}
	return n, err
}
