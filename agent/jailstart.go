package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/agent/jail"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
	"sagent/internal/textfile"
)

const (
	// jailRoot leads root to the running daemon's jail, with all its mounts.
	jailRoot = stateDir + "/jail"
	// jailHostKeys leads to the jail's /etc/ssh.
	jailHostKeys = stateDir + "/jail-ssh"
	viewDir      = stateDir + "/view"
	// lentSFTP is the container's sftp-server in a jail that has none.
	lentSFTP = stateDir + "/sftp-server"

	markerInterval = 250 * time.Millisecond
)

// startupStep is what the start is waiting for.
type startupStep struct{ jailState, reason string }

func (d *daemon) holdUp(jailState, reason string) { d.startup.Store(&startupStep{jailState, reason}) }

// awaitJail returns nil and no error if a signal stops the daemon first.
func (d *daemon) awaitJail(ctx context.Context, signals <-chan os.Signal) (*mountedJail, error) {
	var (
		j    *mountedJail
		err  error
		done = make(chan struct{})
	)
	preparing, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer close(done)
		j, err = d.prepareJail(preparing)
	}()
	for {
		select {
		case <-done:
			if err != nil {
				return nil, err
			}
			go j.keep(ctx, d.log)
			return j, nil
		case sig := <-signals:
			if !isStop(sig) {
				continue
			}
			d.log.Info("stopping")
			cancel()
			select {
			case <-done:
			case <-time.After(time.Second): // the volume may hang
			}
			return nil, nil
		}
	}
}

// awaitMarker calls waiting once if the jail is not filled yet, and again for each new fault.
func awaitMarker(ctx context.Context, dir string, waiting func(error)) error {
	for said := ""; ; {
		filled, err := jail.Filled(dir)
		if filled {
			return nil
		}
		if err = unfilled(dir, err); err.Error() != said {
			said = err.Error()
			waiting(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(markerInterval):
		}
	}
}

func unfilled(dir string, err error) error {
	switch {
	case err != nil:
		return hint.With(fmt.Errorf("cannot read the jail: %w", textfile.Plain(err)), "check its volume, and run as root")
	case !exists(dir):
		return hint.With(fmt.Errorf("the jail %s does not exist", dir), "mount the shared volume there")
	}
	return hint.With(fmt.Errorf("the jail %s is not filled", dir), "run `sagent jail populate`, which ends by writing etc/soperator-jail-populated")
}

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

var errTopMode = errors.New("its mode is not 0755")

// checkTop says why sshd would refuse dir as a chroot, and so every login.
func checkTop(dir string) error {
	var stat syscall.Stat_t
	switch err := syscall.Stat(dir, &stat); {
	case err != nil:
		return err
	case stat.Uid != 0:
		return fmt.Errorf("it belongs to uid %d", stat.Uid)
	case stat.Mode&0o077 != 0o055:
		return errTopMode
	}
	return nil
}

// closeTop mends the mode. Another owner may mean that this is the wrong volume.
func closeTop(dir string) error {
	err := checkTop(dir)
	if errors.Is(err, errTopMode) {
		err = syscall.Chmod(dir, 0o755)
	}
	if err != nil {
		return hint.With(fmt.Errorf("sshd cannot use the jail %s: %w", dir, err), "give its top directory to root, with mode 0755")
	}
	return nil
}
