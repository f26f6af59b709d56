package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sagent/agent/internal/sackd"
	"sagent/agent/internal/sessions"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
	"sagent/internal/version"
)

type daemon struct {
	plan    *plan
	log     *slog.Logger
	reaper  *supervise.Reaper
	started time.Time
	umask   int           // as inherited, for the main command
	naming  chan struct{} // holds a token while /metrics reads the accounts

	// startup is set while a jail holds up the start. Until it is nil again,
	// only the start may touch the fields of the next group.
	startup atomic.Pointer[startupStep]

	// Each but slurm is nil where there is none.
	slurm   slurmLink
	sackd   *sackd.Sackd
	jail    *mountedJail
	limits  *userLimits
	sssd    *supervise.Service
	sshd    *sshServer
	secrets *secretWatch
	team    *teamWatch
	state   *stateVolume

	recentSessions recent[[]sessions.Session]
	recentMemory   recent[map[int]int64]

	main     atomic.Pointer[mainProcess]
	draining atomic.Pointer[DrainStatus]
	stopping atomic.Bool
}

// slurmLink is the way to the controller: sackd, or MUNGE.
type slurmLink interface {
	// Usable is closed once Slurm's commands can authenticate.
	Usable() <-chan struct{}
	Status() sackd.Status
	Reload()
}

// Run is the daemon. It takes over the process's signals and children, and
// returns the status to exit with: the main command's, or 0.
func Run(s Settings, log *slog.Logger) (int, error) {
	// As PID 1, a signal that has no handler yet is lost.
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	// A log reader that goes away must not end the pod. Ignoring the signal would pass on to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var p *plan
	switch outcome, err := unlessStopped(signals, cancel, func() (err error) {
		if p, err = newPlan(s); err != nil {
			return err
		}
		return p.needPrograms()
	}); {
	case outcome != finished:
		return 0, nil
	case err != nil:
		return 0, err
	}
	if os.Geteuid() != 0 {
		return 0, hint.With(errors.New("the daemon must run as root"), "set runAsUser: 0; it starts sackd as the Slurm user itself")
	}
	// Every user must be able to read the config that sackd caches.
	d := &daemon{plan: p, log: log, started: time.Now(), umask: syscall.Umask(0o022), naming: make(chan struct{}, 1)}
	lock, err := lockStateDir()
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	health, err := listenHealth(p.HealthAddr)
	if err != nil {
		return 0, err
	}
	defer health.close()
	_ = os.Remove(jailRoot) // a dead daemon's
	defer os.Remove(jailRoot)

	if d.reaper, err = supervise.NewReaper(); err != nil {
		return 0, err
	}
	return d.serve(ctx, cancel, signals, health)
}

func (d *daemon) serve(ctx context.Context, cancel func(), signals <-chan os.Signal, health healthListeners) (int, error) {
	d.greet()
	answer := sync.OnceFunc(func() {
		health.serve(d)
		go d.tellSystemd(ctx)
	})
	if jail := d.plan.jail; jail != nil {
		d.reaper.SwitchUser = switchUser // the way into the jail is through /proc
		// Filling a jail can take longer than a liveness probe waits.
		d.holdUp("waiting", "waiting for the jail at "+jail.Dir+" to be filled")
		answer()
	}
	switch outcome, err := unlessStopped(signals, cancel, func() error { return d.start(ctx) }); {
	case outcome == abandoned:
		d.log.Warn("stopping in the middle of the start, which hangs", "hint", "check that the pod's volumes answer")
		return 0, nil
	case outcome == interrupted:
		return d.stop(syscall.SIGTERM), nil
	case err != nil:
		d.stop(syscall.SIGTERM)
		return 0, err
	}
	d.startup.Store(nil)
	answer()
	go trimMemory(ctx)
	return d.loop(ctx, signals)
}

func (d *daemon) greet() {
	p, greeting := d.plan, "sagent "+version.Version+" is starting"
	if p.Auth == AuthMunge {
		d.log.Info(greeting, "auth", p.Auth)
	} else {
		d.log.Info(greeting, "controller", p.sackd.Controllers[0].String(), "key", p.sackd.KeyFile.Path)
	}
	for _, warning := range p.warnings() {
		d.log.Warn(warning)
	}
}

func (d *daemon) start(ctx context.Context) (err error) {
	p := d.plan
	if p.jail != nil {
		if d.jail, err = d.prepareJail(ctx); err != nil {
			return err
		}
		go d.keepJail(ctx)
	}
	if d.state, err = d.openState(ctx); err != nil {
		return err
	}
	if p.Auth == AuthSlurm {
		if p.sackd.User, err = d.slurmUser(); err != nil {
			return err
		}
	}
	d.secrets = d.watchSecrets(ctx)
	d.limits = d.limitUsers(ctx)
	if p.Auth == AuthMunge {
		d.slurm = d.watchMunge(ctx)
	} else if d.sackd, err = sackd.Start(p.sackd, d.reaper, d.log); err != nil {
		return err
	} else {
		d.slurm = d.sackd
	}
	if d.sssd, err = startSSSD(p, d.reaper, d.log); err != nil {
		return err
	}
	if d.team = d.watchTeam(ctx, d.jail.root()); p.NoSSHD {
		return nil
	}
	d.sshd, err = d.startSSHServer(ctx)
	return err
}

// loop starts the main command when its time comes, and acts on signals.
func (d *daemon) loop(ctx context.Context, signals <-chan os.Signal) (int, error) {
	var usable, mainDone, drained <-chan struct{}
	if len(d.plan.Command) > 0 {
		usable = d.slurm.Usable()
	}
	for {
		select {
		case <-usable:
			main, err := d.startMain()
			if err != nil {
				d.stop(syscall.SIGTERM)
				return 0, err
			}
			usable, mainDone = nil, main.Done()
		case <-mainDone:
			return d.stop(syscall.SIGTERM), nil
		case <-drained:
			return d.stop(syscall.SIGTERM), nil
		case received := <-signals:
			sig, _ := received.(syscall.Signal)
			switch main := d.main.Load(); {
			case main != nil && sig != syscall.SIGTERM:
				main.Signal(sig)
			case sig == syscall.SIGTERM && drained == nil:
				if drained = d.drain(ctx); drained == nil {
					return d.stop(sig), nil
				}
				// Keep draining even if the main command exits.
				usable, mainDone = nil, nil
			case isStop(sig):
				return d.stop(sig), nil
			case sig == syscall.SIGHUP:
				d.reload()
			}
		}
	}
}

// backServices are those that users' programs rely on.
func (d *daemon) backServices() (all []*supervise.Service) {
	if d.sackd != nil {
		all = append(all, d.sackd.Service)
	}
	if d.sssd != nil {
		all = append(all, d.sssd)
	}
	return all
}

func (d *daemon) reload() {
	d.log.Info("reloading on SIGHUP")
	d.slurm.Reload()
	if d.sshd != nil {
		d.sshd.poke()
	}
}
