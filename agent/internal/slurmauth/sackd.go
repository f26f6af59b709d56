// Package slurmauth keeps Slurm usable on this node. It runs sackd with a private
// copy of the key, watches the controller, follows key rotation and missed
// config pushes, and says what is wrong when something is. It writes to
// sackd's run directory and to the state directory that it is given.
package slurmauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sagent/agent/internal/lifecycle"
	"sagent/agent/internal/supervise"
	"sagent/agent/status"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
	"sagent/internal/paths"
)

const (
	// RunDir is where Slurm's clients look for sackd's socket and config cache.
	RunDir = "/run/slurm"
	// Socket is where a sackd or a slurmd gives out credentials.
	Socket = RunDir + "/sack.socket"
	// Cache holds the controller's config.
	Cache     = RunDir + "/" + cacheName
	cacheName = "conf"
)

// User is the account that sackd runs as.
type User struct {
	Name     string
	UID, GID int
}

func (u User) owner() atomicfile.Owner { return atomicfile.Owner{UID: u.UID, GID: u.GID} }

func (u User) credential() *syscall.Credential {
	return &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
}

// Sackd is the component: a supervised sackd, and the watch on its controller.
type Sackd struct {
	lifecycle.Child
	cfg        Config
	account    interface{ User() User }
	gatesReady bool
	usable     chan struct{}
	wake       chan struct{}

	reloadAsked atomic.Bool
	// awaitsRetry means that this run of sackd has failed to fetch its config, and waits to try again.
	awaitsRetry atomic.Bool

	keyFault, cacheFault, sackdFault lifecycle.Fault

	mu    sync.Mutex
	state state
	key   Key // what the next sackd must find
}

// state is what is known about the controller and the key.
type state struct {
	// lastError is the latest fault, also after it has ended.
	controller, lastError status.Condition
	keyWaiting            bool
	// keySince is when the key came into use, and configFetched when the controller last served the config.
	keySince, configFetched time.Time
}

// New takes gatesReady to keep the pod unready until sackd has authenticated.
func New(d lifecycle.Deps, c Config, account interface{ User() User }, gatesReady bool) *Sackd {
	argv := c.Options.CommandLine(cmp.Or(c.Path, "/usr/sbin/sackd"), c.Controllers)
	return &Sackd{
		Child: lifecycle.Child{Deps: d, Spec: supervise.Spec{Name: "sackd", Command: supervise.Command{Argv: argv, Dir: "/"}}},
		cfg:   c, account: account, gatesReady: gatesReady, usable: make(chan struct{}), wake: make(chan struct{}, 1),
		state: state{controller: status.Condition{Code: status.Connecting, Time: time.Now()}, keySince: time.Now()},
	}
}

// Prepare reads the key.
func (s *Sackd) Prepare(plan *lifecycle.Plan) (err error) {
	if s.key, err = s.cfg.KeyFile.Read(); err != nil {
		return err
	}
	plan.Notes = append(plan.Notes, fmt.Sprintf("key: %s (%d bytes)", s.cfg.KeyFile.Path, len(s.key.content)))
	if s.cfg.Path == "" && !plan.CheckOnly {
		return hint.With(errors.New("sackd is not installed"), "install Slurm 23.11 or later with its sackd; on Debian 13 that is the package sackd")
	}
	return nil
}

// Run does not wait for the controller. At its end it removes the copy of the key.
func (s *Sackd) Run(ctx context.Context, ready func()) error {
	s.cfg.User = s.account.User()
	s.Log.Info("starting sackd", "controller", s.cfg.Controllers[0].String(), "key", s.cfg.KeyFile.Path)
	spec := &s.Spec
	if spec.PIDFile = filepath.Join(s.cfg.StateDir, "pid"); supervise.EndLeftover(spec.PIDFile) {
		s.Log.Warn("ended the sackd that an earlier daemon left running")
	}
	// A second server would take the socket from a slurmd, and so from its jobs.
	if paths.Listens(Socket) {
		return hint.With(errors.New("another sackd or a slurmd already serves "+Socket), "stop that one first; a node that runs slurmd needs no sackd")
	}
	defer func() { _, _ = os.Remove(Socket), os.RemoveAll(s.cfg.StateDir) }()
	if err := s.prepare(); err != nil {
		return hint.With(fmt.Errorf("cannot prepare sackd's files: %w", err),
			"make /run writable: with a read-only root file system, mount an emptyDir there")
	}
	becomeUsable := sync.OnceFunc(func() {
		s.configFetched()
		close(s.usable)
	})
	filter := logFilter{seen: map[string]time.Time{}}
	spec.Command.Env, spec.Command.User = s.environment(), s.cfg.User.credential()
	spec.Prepare, spec.NotifySocket, spec.StopSignal, spec.KillGroup = s.prepare, filepath.Join(s.cfg.StateDir, "notify"), syscall.SIGINT, true
	spec.OnReady = func() { becomeUsable(); lifecycle.Wake(s.wake) }
	spec.Level = func(line string) slog.Level {
		if strings.Contains(line, fetchFailed) {
			s.awaitsRetry.Store(true)
		}
		return filter.level(line)
	}
	w := newWatch(s)
	return s.Child.Run(ctx, func() {
		go w.run(ctx)
		ready()
	})
}

// prepare runs before each start, so a restart also repairs a cleared /run.
func (s *Sackd) prepare() error {
	s.awaitsRetry.Store(false)
	if err := os.MkdirAll(s.cfg.StateDir, 0o755); err != nil {
		return err
	}
	if err := os.MkdirAll(RunDir, 0o755); err != nil {
		return err
	}
	// An emptyDir arrives writable by all, which would let any user replace the socket.
	if err := errors.Join(os.Chmod(RunDir, 0o755), os.Lchown(RunDir, s.cfg.User.UID, s.cfg.User.GID)); err != nil {
		return err
	}
	// sackd clears the cache too, but cannot clear one that another uid wrote.
	// A dead socket would pass for a live one in a readiness test.
	if err := errors.Join(os.RemoveAll(Cache), os.RemoveAll(Socket)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.key.install(s.cfg.StateDir, s.cfg.User.owner())
}

func (s *Sackd) installKey(k Key) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := k.install(s.cfg.StateDir, s.cfg.User.owner()); err != nil {
		return err
	}
	s.key, s.state.keySince = k, time.Now()
	return nil
}

// overriding are the variables that would overrule the daemon's choices.
var overriding = []string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_KEY", "SLURM_SACK_JWKS", "RUNTIME_DIRECTORY"}

func (s *Sackd) cleanEnvironment() []string { return s.Env.Without(overriding...).ForChildren() }

func (s *Sackd) environment() []string {
	return append(s.cleanEnvironment(),
		"SLURM_SACK_KEY="+filepath.Join(s.cfg.StateDir, keyName(false)),
		"SLURM_SACK_JWKS="+filepath.Join(s.cfg.StateDir, keyName(true)),
		// Slurm 24.11 prefers a key beside slurm.conf to the two variables above.
		// With --conf-server the file itself is never read.
		"SLURM_CONF="+filepath.Join(s.cfg.StateDir, "slurm.conf"))
}

// Usable is closed once sackd has authenticated to the controller and serves.
func (s *Sackd) Usable() <-chan struct{} { return s.usable }

// Reload makes the watch read the key and fetch the config now, and passes SIGHUP on to sackd.
func (s *Sackd) Reload() {
	s.reloadAsked.Store(true)
	lifecycle.Wake(s.wake)
}

func (s *Sackd) authenticated() bool {
	select {
	case <-s.usable:
		return true
	default:
		return false
	}
}

// Probe implements lifecycle.Prober.
func (s *Sackd) Probe(context.Context) error {
	if s.gatesReady && !s.authenticated() {
		return errors.New("sackd has not yet authenticated to the controller")
	}
	return nil
}

func (s *Sackd) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *Sackd) update(change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

func (s *Sackd) configFetched() { s.update(func(s *state) { s.configFetched = time.Now() }) }
