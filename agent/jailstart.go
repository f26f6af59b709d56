package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
)

const (
	// jailRoot leads root to the running daemon's jail, with all its mounts.
	jailRoot = stateDir + "/jail"
	// jailHostKeys leads to the jail's /etc/ssh.
	jailHostKeys = stateDir + "/jail-ssh"
	viewDir      = stateDir + "/view"
	// lentSFTP is the container's sftp-server in a jail that has none.
	lentSFTP = stateDir + "/sftp-server"
)

// startupStep is what the start is waiting for.
type startupStep struct{ jailState, reason string }

func (d *daemon) holdUp(jailState, reason string) { d.startup.Store(&startupStep{jailState, reason}) }

func (d *daemon) prepareJail(ctx context.Context) (*mountedJail, error) {
	p := d.plan
	if err := awaitMarker(ctx, p.jail.Dir, func(err error) {
		d.log.Info(err.Error()+"; waiting for it", "hint", hint.Of(err))
	}); err != nil {
		return nil, err
	}
	d.holdUp("preparing", "mounting the jail")
	j := &mountedJail{given: p.jail.Dir}
	spec := p.jail.Spec
	spec.Public = []jailfs.Mount{{Source: statusSocket, Target: statusSocket}}
	if server := sftpServerFor(spec.Dir); server != "" && !p.NoSSHD {
		spec.Public, j.sftpServer = append(spec.Public, jailfs.Mount{Source: server, Target: lentSFTP, ReadOnly: true}), lentSFTP
	}
	if path := sssdDir + "/for-jail"; exists(sssdConf) && copySSSDConf(path) == nil {
		spec.SSSDConf = path
	}
	var err error
	if j.ns, err = jailfs.Open(spec); err != nil {
		return nil, err
	}
	if err := p.jail.runHooks(j.ns.Dir, func(argv, env []string) error {
		d.holdUp("preparing", "running the jail hook "+argv[0])
		d.log.Info("running the jail hook " + argv[0])
		return d.reaper.Run(ctx, supervise.Command{Argv: argv, Env: env, Dir: j.ns.Dir, Around: j.ns.Do},
			func(line string) { d.log.Info(line, "child", filepath.Base(argv[0])) })
	}); err != nil {
		return nil, err
	}
	d.holdUp("preparing", "starting in the jail")
	if err := j.publish(!p.NoSSHD); err != nil {
		return nil, err
	}
	if err := d.adoptAccounts(ctx, j); err != nil {
		return nil, err
	}
	j.slurmFault = d.trySlurmIn(ctx, j)
	d.log.Info("mounted the jail", "dir", j.ns.Dir, "mounts", len(j.ns.States()))
	return j, nil
}

// trySlurmIn has the jail's dynamic linker say whether the container's Slurm can
// run there, which it cannot with an older C library. It returns the fault, or "".
func (d *daemon) trySlurmIn(ctx context.Context, j *mountedJail) string {
	if d.plan.env.find("sinfo") == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output, _ := d.reaper.Output(ctx, j.inside(supervise.Command{Argv: []string{"/usr/bin/sinfo"}, Env: []string{"LD_TRACE_LOADED_OBJECTS=1"}}))
	for line := range strings.Lines(output) {
		if strings.Contains(line, "not found") {
			fault := "Slurm's commands cannot run in the jail: " + strings.TrimSpace(line)
			d.log.Error(fault, "hint", "build this image on the jail's release of its distribution, or an older one")
			return fault
		}
	}
	return ""
}

// sftpServerFor returns the container's sftp-server, unless the jail has its own there.
func sftpServerFor(dir string) string {
	for _, path := range []string{"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server"} {
		if own, _ := securejoin.SecureJoin(dir, path); isExecutable(path) && !isExecutable(own) {
			return path
		}
	}
	return ""
}

// publish makes the paths by which other programs find the jail.
func (j *mountedJail) publish(forSSHD bool) error {
	keys, err := securejoin.SecureJoin(j.ns.Root(), DefaultHostKeyDir)
	if err == nil && forSSHD {
		if err := closeTop(j.ns.Dir); err != nil {
			return err
		}
		j.view = &jailfs.View{Dir: viewDir, Jail: j.ns.Root()}
		_ = os.MkdirAll(keys, 0o755) // only a jail that must hold host keys needs it, and then that fails
		err = errors.Join(j.view.Update(), atomicfile.Symlink(keys, jailHostKeys))
	}
	if err == nil {
		err = atomicfile.Symlink(j.ns.Root(), jailRoot)
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot prepare the jail's files: %w", err), "make /run writable")
	}
	return nil
}
