package remote

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"sagent/internal/hint"
	"sagent/internal/sshconfig"
)

// handOver runs the command through the system's ssh.
func (c *Client) handOver(ctx context.Context, target string, host sshconfig.Host, locate func() location, cmd Command, reason forSSH) (int, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return 0, hint.With(fmt.Errorf("%w, and there is no ssh to hand over to", reason.error), "install openssh-client")
	}
	args := c.sshOptions(host, locate, cmd.Terminal != nil)
	acceptNew := c.accepted[target]
	// With "no", ssh would go on after a host key has changed. Only it can be sure of the setting.
	if host.Strictness == sshconfig.Accept || host.Opaque {
		settings, _ := exec.CommandContext(ctx, program, slices.Concat(args, []string{"-G", "--", target})...).Output()
		acceptNew = strings.Contains(string(settings), "\nstricthostkeychecking false\n")
	}
	if acceptNew {
		args = append([]string{"-o", "StrictHostKeyChecking=accept-new"}, args...)
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	ssh := exec.CommandContext(ctx, program, append(args, "--", target, cmd.Line)...)
	ssh.Env, ssh.Stdout, ssh.Stderr = c.config.Env, cmd.Stdout, cmd.Stderr
	if err := connectInput(ssh, cmd, end); err != nil {
		return 0, err
	}
	// ssh must get to restore the terminal.
	ssh.Cancel, ssh.WaitDelay = func() error { return ssh.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	// A proxy or a control master can outlive it, and hold its output open.
	relay, err := relayOutput(ssh)
	if err != nil {
		return 0, err
	}
	cmd.Started()
	err = ssh.Run()
	writeErr := relay()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case writeErr != nil:
		return 0, fmt.Errorf("cannot write the output: %w", writeErr)
	case exited && exit.Exited():
		return exit.ExitCode(), nil
	case err != nil:
		return 0, fmt.Errorf("ssh failed: %w", err)
	}
	return 0, nil
}

// connectInput does not leave the copying to os/exec, which would wait for the input's end.
func connectInput(ssh *exec.Cmd, cmd Command, end context.CancelCauseFunc) error {
	if cmd.Terminal != nil {
		ssh.Stdin = cmd.Terminal
	} else if file, ok := cmd.Stdin.(*os.File); ok {
		ssh.Stdin = file
	} else if cmd.Stdin != nil {
		pipe, err := ssh.StdinPipe()
		if err != nil {
			return err
		}
		go copyInput(pipe, cmd.Stdin, end)
	}
	return nil
}

// sshOptions has the user's own -o first, since the first value wins.
func (c *Client) sshOptions(host sshconfig.Host, locate func() location, terminal bool) []string {
	args := []string{"-T"}
	if terminal {
		args = []string{"-t"}
	}
	if c.ConfigFile != "" {
		args = append(args, "-F", c.ConfigFile)
	}
	options := slices.Clone(c.ConfigLines)
	if c.ConnectTimeout > 0 || !c.Attended {
		options = append(options, fmt.Sprintf("ConnectTimeout=%.0f", math.Ceil(c.connectTimeout(host).Seconds())))
	}
	if !c.Attended {
		options = append(options, "BatchMode=yes")
	}
	if c.AliveInterval > 0 && host.AliveInterval == nil {
		options = append(options, fmt.Sprintf("ServerAliveInterval=%.0f", math.Ceil(c.AliveInterval.Seconds())))
	}
	if !host.Proxied && !host.Opaque && host.Network != "" {
		if address := locate().fallback; address != "" {
			options = append(options, "HostName="+address)
			if host.HostKeyAlias == "" {
				options = append(options, "HostKeyAlias="+knownName(host, host.HostName))
			}
		}
	}
	for _, option := range options {
		args = append(args, "-o", option)
	}
	return args
}
