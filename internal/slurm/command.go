package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"sagent/internal/hint"
)

// command keeps only the variables that say how to reach Slurm. The others are
// the user's defaults or those of an allocation, and would change the request.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		starts := func(prefix string) bool { return strings.HasPrefix(entry, prefix) }
		return slices.ContainsFunc([]string{"SLURM", "SRUN_", "SQUEUE_", "SINFO_", "SCONTROL_", "_SLURM"}, starts) &&
			!slices.ContainsFunc([]string{"SLURM_CONF", "SLURM_SACK", "SLURM_JWT"}, starts)
	})
	// srun must have time to end its step.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	return cmd
}

// User is an account that a command runs as.
type User struct {
	Name, Home string
	UID, GID   uint32
}

// own leaves the command none of root's variables and no terminal, since its user can look into it.
func (u User) own(cmd *exec.Cmd) {
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains([]string{"PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET", "SAGENT_SRUN_HOST"}, name)
	})
	cmd.Env = append(cmd.Env, "HOME="+u.Home, "USER="+u.Name)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: u.UID, Gid: u.GID}}
}

// query returns a command's output. otherwise ends the hint of an error.
func query(ctx context.Context, otherwise, name string, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := command(ctx, name, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", hint.With(errors.New(name+" is not installed"), "run this on a login node"+otherwise)
	case err != nil:
		return "", hint.With(fmt.Errorf("%s failed (%w): %q", name, err, strings.TrimSpace(complaint.String())), "see `sagent status`"+otherwise)
	}
	return string(output), nil
}
