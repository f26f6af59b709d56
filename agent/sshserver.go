package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
	"sagent/internal/atomicfile"
	"sagent/internal/hint"
	"sagent/sshd"
)

const (
	sshdDir = stateDir + "/sshd"
	// sshdCurrent links to the staged config in use, since a reload keeps sshd's arguments.
	sshdCurrent = sshdDir + "/current"
	sshdPIDFile = stateDir + "/sshd.pid"

	probeTimeout = 3 * time.Second
	// probeReuse bounds the work that callers of `sagent status` can cause.
	probeReuse = time.Second
)

// sshServer is a supervised sshd and the config that it runs from.
type sshServer struct {
	service *supervise.Service
	source  sshd.Source
	jail    *mountedJail // nil without one
	guard   *sshGuard
	secrets *secretWatch
	command supervise.Command
	reaper  *supervise.Reaper
	log     *slog.Logger
	wake    chan struct{}
	cancel  context.CancelFunc
	staged  int
	// fallback is where the last good config is kept for the next start, or "".
	fallback    string
	toKeep      chan *sshd.Config // holds the latest config that has yet to be kept there
	hostKeyHome string

	prober    sshd.Prober
	probing   sync.Mutex
	probedPID int
	probedAt  time.Time

	mu          sync.Mutex
	inUse       stagedConfig
	configError string
	errorTime   time.Time
}

// stagedConfig is a config that sshd has approved.
type stagedConfig struct {
	config    *sshd.Config
	dir       string
	listeners []netip.AddrPort
}

func (d *daemon) startSSHServer(ctx context.Context) (_ *sshServer, err error) {
	p, log := d.plan, d.log
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	guard := &sshGuard{
		Guard: sshd.Guard{Dir: guardDir, InternalFrom: p.internalFrom}, root: d.jail.root(), log: log,
		internal: d.watchInternalKeys(ctx), lastGood: map[string]revokedFile{},
	}
	s := &sshServer{
		guard: guard, secrets: d.secrets, cancel: cancel,
		source: d.jail.confine(p.sshd).WithGuard(guard.Guard), jail: d.jail, reaper: d.reaper, log: log, wake: make(chan struct{}, 1),
		fallback: p.SSHDFallback, toKeep: make(chan *sshd.Config, 1), hostKeyHome: p.hostKeyHome(),
	}
	s.command = supervise.Command{
		Argv: s.source.CommandLine(p.env.find("sshd"), sshdCurrent), Env: p.env.forChildren(), Dir: "/", OOMScore: d.limits.unprotected(),
	}
	if supervise.EndLeftover(sshdPIDFile) {
		log.Warn("ended the sshd listener that an earlier daemon left running; its sessions go on")
	}
	if err := errors.Join(os.RemoveAll(sshdDir), makePrivsepDir()); err != nil {
		return nil, hint.With(fmt.Errorf("cannot prepare sshd's files: %w", err), "make /run writable")
	}
	staged, err := s.load(ctx, s.source)
	isOwn := err == nil
	if !isOwn {
		staged, err = s.fallBack(ctx, err)
	}
	if err == nil {
		err = s.use(staged)
	}
	if err == nil {
		s.secrets.lookAtEssential() // now with the host keys
		_, err = guard.writeAccess(s.secrets.rootOnly())
	}
	if err != nil {
		return nil, err
	}
	log.Info("starting sshd with " + staged.config.Origin())
	began := time.Now()
	s.service, err = s.reaper.Supervise(supervise.Spec{
		Name: "sshd", Command: s.jail.beneath(s.command), PIDFile: sshdPIDFile, Prepare: s.prepare, StopSignal: syscall.SIGTERM,
		Level: func(line string) slog.Level {
			if s.prober.Caused(line) {
				return slog.LevelDebug
			}
			return slog.LevelInfo
		},
	}, log)
	if err != nil {
		return nil, err
	}
	go guard.follow(ctx, s.current)
	go s.followSecrets(ctx)
	if s.fallback != "" {
		go s.writeFallbacks(ctx)
	}
	go func() {
		if isOwn && s.fallback != "" {
			s.proveFirstConfig(ctx, began)
		}
		s.followConfig(ctx)
	}()
	return s, nil
}

// load stages what source has, with a new host key if there is none.
func (s *sshServer) load(ctx context.Context, source sshd.Source) (stagedConfig, error) {
	config, err := source.Read()
	if err == nil && config.NeedsHostKeys() {
		if err = source.GenerateHostKeys(); err == nil {
			s.log.Info("generated a host key; it lasts only as long as " + s.hostKeyHome + " does")
			config, err = source.Read()
		}
	}
	if err != nil {
		return stagedConfig{}, err
	}
	return s.stage(ctx, config)
}

func (p *plan) hostKeyHome() string {
	if p.jail != nil && p.HostKeyDir == "" {
		return "the jail"
	}
	return "--host-key-dir"
}

func (s *sshServer) prepare() error {
	// The jail's thread may be stuck on a dead volume. Waiting for it in the
	// start itself would hold the service's lock, and so the probes and the stop.
	if s.jail != nil {
		s.jail.ns.Do(func() {})
	}
	return makePrivsepDir()
}

func makePrivsepDir() error { return claimDir("/run/sshd") }

// stage writes a copy of config and has sshd check it.
func (s *sshServer) stage(ctx context.Context, config *sshd.Config) (stagedConfig, error) {
	s.staged++
	dir := sshdDir + "/" + strconv.Itoa(s.staged)
	_, err := s.guard.writeLists(config)
	if err = cmp.Or(err, config.Stage(dir)); err != nil {
		_ = os.RemoveAll(dir)
		return stagedConfig{}, hint.With(fmt.Errorf("cannot stage the sshd config: %w", err), "check that /run has room")
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	check := s.command
	check.Argv = slices.Insert(s.source.CommandLine(check.Argv[0], dir), 1, "-T")
	output, err := s.reaper.Output(ctx, s.jail.beneath(check))
	if err == nil && s.jail != nil && !sshd.IsJailed(output) {
		output, err = "", refusal{errors.New("its ChrootDirectory would leave sessions outside the jail")}
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		if output != "" {
			err = refusal{errors.New(config.Explain(dir, output))}
		}
		return stagedConfig{}, hint.With(fmt.Errorf("sshd refuses its config: %w", err),
			"correct "+config.Origin()+", the host keys, SSHD_OPTIONS or --sshd-arg")
	}
	return stagedConfig{config, dir, sshd.Listeners(output)}, nil
}

// refusal is a verdict on a config, which trying again would not change.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (s *sshServer) use(staged stagedConfig) error {
	s.secrets.setHostKeys(staged.config.HostKeyFiles())
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := atomicfile.Symlink(staged.dir, sshdCurrent); err != nil {
		return hint.With(fmt.Errorf("cannot put the sshd config in use: %w", err), "check that /run has room")
	}
	s.inUse = staged
	return nil
}

func (s *sshServer) current() stagedConfig {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inUse
}

// probe reports why sshd does not complete a key exchange.
func (s *sshServer) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s.probing.Lock()
	defer s.probing.Unlock()
	// With host networking another sshd could answer on the port that ours failed to get.
	pid := s.service.Status().PID
	if pid == 0 {
		return errors.New("sshd is not running")
	}
	if pid == s.probedPID && time.Since(s.probedAt) < probeReuse {
		return nil
	}
	if err := s.prober.Probe(ctx, s.current().listeners); err != nil {
		return err
	}
	s.probedPID, s.probedAt = pid, time.Now()
	return nil
}

func (s *sshServer) stop(ctx context.Context) {
	s.cancel()
	s.service.Stop(ctx)
	_ = os.RemoveAll(sshdDir)
}
