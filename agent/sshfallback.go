package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"sagent/internal/textfile"
	"sagent/sshd"
)

// keepFallback leaves out a config whose trial was cut short by a stop.
func (s *sshServer) keepFallback(ctx context.Context, config *sshd.Config) {
	if s.fallback == "" || ctx.Err() != nil {
		return
	}
	select {
	case <-s.toKeep:
	default:
	}
	s.toKeep <- config
}

// writeFallbacks stands apart, so that a volume that hangs holds up no reload.
func (s *sshServer) writeFallbacks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case config := <-s.toKeep:
			if err := keepOwnFile(s.fallback, config.Save()); err != nil {
				s.log.Warn("cannot keep a copy of the sshd config: "+textfile.Plain(err).Error(), "hint", "put --sshd-fallback on a volume that root can write to")
			}
		}
	}
}

// fallBack stages the config that a pod would still have, had it not been restarted.
// Where there is none, it returns fault: what is wrong with today's.
func (s *sshServer) fallBack(ctx context.Context, fault error) (stagedConfig, error) {
	if s.fallback == "" || ctx.Err() != nil {
		return stagedConfig{}, fault
	}
	staged, err := s.loadFallback(ctx)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			s.log.Error("cannot use the last good sshd config, " + s.fallback + ": " + textfile.Plain(err).Error())
		}
		return stagedConfig{}, fault
	}
	s.reportConfig(fault)
	return staged, nil
}

func (s *sshServer) loadFallback(ctx context.Context) (stagedConfig, error) {
	data, err := readOwnFile(s.fallback, sshd.MaxSavedSize)
	if err != nil {
		return stagedConfig{}, err
	}
	source, err := s.source.FromSaved(data)
	if err != nil {
		return stagedConfig{}, err
	}
	return s.load(ctx, source)
}

// proveFirstConfig keeps the config with which sshd started at began, or replaces it if sshd dies of it.
func (s *sshServer) proveFirstConfig(ctx context.Context, began time.Time) {
	first := s.current()
	fault := s.survives(ctx, began)
	if fault == nil {
		s.keepFallback(ctx, first.config)
		return
	}
	if staged, err := s.fallBack(ctx, fault); err == nil && s.use(staged) == nil {
		s.service.Signal(syscall.SIGHUP)
		_ = os.RemoveAll(first.dir)
	}
}
