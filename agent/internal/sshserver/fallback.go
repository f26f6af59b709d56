package sshserver

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"sagent/agent/internal/fallback"
	"sagent/internal/textfile"
	"sagent/sshd"
)

// keepFallback leaves out a config whose trial was cut short by a stop.
func (s *Server) keepFallback(ctx context.Context, config *sshd.Config) {
	if s.config.Fallback == "" || ctx.Err() != nil {
		return
	}
	select {
	case <-s.toKeep:
	default:
	}
	s.toKeep <- config
}

// writeFallbacks has a goroutine of its own, so that a volume that hangs holds up no reload.
func (s *Server) writeFallbacks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case config := <-s.toKeep:
			if err := fallback.Keep(s.config.Fallback, config.Save()); err != nil {
				s.Log.Warn("cannot keep a copy of the sshd config: "+textfile.Plain(err).Error(), "hint", "put --sshd-fallback on a volume that root can write to")
			}
		}
	}
}

// fallBack stages the config that a pod would still have, had it not been restarted.
// Where there is none, it returns fault: what is wrong with today's.
func (s *Server) fallBack(ctx context.Context, fault error) (stagedConfig, error) {
	if s.config.Fallback == "" || ctx.Err() != nil {
		return stagedConfig{}, fault
	}
	staged, err := s.loadFallback(ctx)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			s.Log.Error("cannot use the last good sshd config, " + s.config.Fallback + ": " + textfile.Plain(err).Error())
		}
		return stagedConfig{}, fault
	}
	s.reportConfig(fault)
	return staged, nil
}

func (s *Server) loadFallback(ctx context.Context) (stagedConfig, error) {
	data, err := fallback.Read(s.config.Fallback, sshd.MaxSavedSize)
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
func (s *Server) proveFirstConfig(ctx context.Context, began time.Time) {
	first := s.current()
	fault := s.survives(ctx, began)
	if fault == nil {
		s.keepFallback(ctx, first.config)
		return
	}
	if staged, err := s.fallBack(ctx, fault); err == nil && s.use(staged) == nil {
		s.Service().Signal(syscall.SIGHUP)
		_ = os.RemoveAll(first.dir)
	}
}
