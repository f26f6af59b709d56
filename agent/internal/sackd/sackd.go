// Package sackd keeps Slurm usable on this node. It runs sackd with a private
// copy of the key, watches the controller, follows key rotation and missed
// config pushes, and says what is wrong when something is. It writes to
// sackd's run directory and to the state directory that it is given.
package sackd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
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

// Config is what Start needs.
type Config struct {
	Path        string // of sackd
	Scontrol    string // its path, or "" when it is not installed
	Options     Options
	Controllers []Address
	KeyFile     KeyFile
	Key         Key
	User        User
	Env         []string
	StateDir    string
}

// Status is what is known about the controller and the key.
type Status struct {
	Code          Code
	Message, Hint string
	Since         time.Time
	// Authenticated stays true once sackd has fetched its config.
	Authenticated bool
	KeyWaiting    bool
	// KeySince is when the key came into use, and ConfigFetched when the controller last served the config.
	KeySince, ConfigFetched time.Time
	// KeyError, CacheError and SackdError are faults that last, or "".
	KeyError, CacheError, SackdError string
	// LastError is the latest fault, also after it has ended.
	LastError string
	ErrorTime time.Time
}

// Sackd is a supervised sackd and the watch on its controller.
type Sackd struct {
	Service *supervise.Service

	cfg    Config
	log    *slog.Logger
	reaper *supervise.Reaper
	usable chan struct{}
	wake   chan struct{}
	cancel context.CancelFunc

	reloadAsked atomic.Bool
	// asleep means that this run of sackd has failed to fetch its config, and waits to try again.
	asleep atomic.Bool

	mu     sync.Mutex
	status Status
	key    Key // what the next sackd must find
}

// Start runs sackd. It does not wait for the controller.
func Start(cfg Config, reaper *supervise.Reaper, log *slog.Logger) (*Sackd, error) {
	pidFile := filepath.Join(cfg.StateDir, "pid")
	if supervise.EndLeftover(pidFile) {
		log.Warn("ended the sackd that an earlier daemon left running")
	}
	// A second server would take the socket from a slurmd, and so from its jobs.
	if conn, err := net.DialTimeout("unix", Socket, time.Second); err == nil {
		_ = conn.Close()
		return nil, hint.With(errors.New("another sackd or a slurmd already serves "+Socket),
			"stop that one first; a node that runs slurmd needs no sackd")
	}
	s := &Sackd{
		cfg: cfg, log: log, reaper: reaper, key: cfg.Key,
		usable: make(chan struct{}), wake: make(chan struct{}, 1),
		status: Status{Code: Connecting, Since: time.Now(), KeySince: time.Now()},
	}
	if err := s.prepare(); err != nil {
		return nil, hint.With(fmt.Errorf("cannot prepare sackd's files: %w", err),
			"make /run writable: with a read-only root file system, mount an emptyDir there")
	}
	becomeUsable := sync.OnceFunc(func() {
		s.configFetched()
		close(s.usable)
	})
	chatter := newChatter()
	var err error
	s.Service, err = reaper.Supervise(supervise.Spec{
		Name: "sackd",
		Command: supervise.Command{
			Argv: cfg.Options.CommandLine(cfg.Path, cfg.Controllers),
			Env:  s.environment(), Dir: "/", User: cfg.User.credential(),
		},
		PIDFile:      pidFile,
		Prepare:      s.prepare,
		NotifySocket: filepath.Join(cfg.StateDir, "notify"),
		OnReady:      func() { becomeUsable(); s.poke() },
		StopSignal:   syscall.SIGINT,
		KillGroup:    true,
		Level: func(line string) slog.Level {
			if strings.Contains(line, fetchFailed) {
				s.asleep.Store(true)
			}
			return chatter.level(line)
		},
	}, log)
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	go newWatch(s).run(ctx)
	return s, nil
}

// prepare runs before each start, so a restart also mends a cleared /run.
func (s *Sackd) prepare() error {
	s.asleep.Store(false)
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
	s.key, s.status.KeySince = k, time.Now()
	return nil
}

// overriding are the variables that would overrule the daemon's choices.
var overriding = []string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_KEY", "SLURM_SACK_JWKS", "RUNTIME_DIRECTORY"}

func (s *Sackd) cleanEnvironment() []string {
	return slices.DeleteFunc(slices.Clone(s.cfg.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(overriding, name)
	})
}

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
	s.poke()
}

func (s *Sackd) poke() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Status returns what the watch last saw.
func (s *Sackd) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	select {
	case <-s.usable:
		status.Authenticated = true
	default:
	}
	return status
}

func (s *Sackd) update(change func(*Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
}

func (s *Sackd) configFetched() { s.update(func(s *Status) { s.ConfigFetched = time.Now() }) }

// Stop ends the watch and sackd, and removes the copy of the key.
func (s *Sackd) Stop(ctx context.Context) {
	s.cancel()
	s.Service.Stop(ctx)
	_ = os.Remove(Socket)
	_ = os.RemoveAll(s.cfg.StateDir)
}
