package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"sagent/agent/internal/supervise"
	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
)

const (
	sssdConf     = "/etc/sssd/sssd.conf"
	sssdSnippets = "/etc/sssd/conf.d"
	sssdDir      = stateDir + "/sssd"
	sssdCopy     = sssdDir + "/sssd.conf"
)

func (p *plan) sssdCommandLine(path string) []string {
	argv := []string{path, "--interactive"}
	if p.namedSSSDConf() == "" {
		argv = append(argv, "--config", sssdCopy)
	}
	return append(argv, p.sssdArgs...)
}

// namedSSSDConf is the config that SSSD_OPTIONS names, or "".
func (p *plan) namedSSSDConf() string {
	for i, arg := range p.sssdArgs {
		for _, flag := range []string{"-c", "--config"} {
			if arg == flag && i+1 < len(p.sssdArgs) {
				return p.sssdArgs[i+1]
			} else if value, ok := strings.CutPrefix(arg, flag); ok {
				return strings.TrimPrefix(value, "=")
			}
		}
	}
	return ""
}

// startSSSD returns nil when there is no sssd to run.
func startSSSD(p *plan, reaper *supervise.Reaper, log *slog.Logger) (*supervise.Service, error) {
	if !exists(sssdConf) {
		return nil, nil
	}
	path := p.env.find("sssd")
	switch {
	case path == "":
		log.Warn(sssdConf+" is mounted but sssd is not installed, so directory users cannot log in", "hint", "install sssd in the image")
		return nil, nil
	case !p.env.inContainer():
		log.Info("leaving sssd to the host's service manager")
		return nil, nil
	}
	return reaper.Supervise(supervise.Spec{
		Name:       "sssd",
		Command:    supervise.Command{Argv: p.sssdCommandLine(path), Env: p.env.forChildren(), Dir: "/"},
		Prepare:    func() error { return prepareSSSD(log) },
		StopSignal: syscall.SIGTERM,
		KillGroup:  true,
	}, log)
}

// copySSSDConf is needed since sssd refuses the modes that a Secret usually has.
func copySSSDConf(to string) error {
	text, err := textfile.ReadFile(sssdConf, 1<<20)
	if err != nil {
		return err
	}
	if text = textfile.Normalize(text); len(bytes.TrimSpace(text)) == 0 {
		return errors.New(sssdConf + " is empty")
	}
	if err := os.MkdirAll(sssdDir, 0o700); err != nil {
		return err
	}
	return atomicfile.Write(to, text, atomicfile.Options{Mode: 0o600, Volatile: true})
}

func prepareSSSD(log *slog.Logger) error {
	if err := copySSSDConf(sssdCopy); err != nil && !exists(sssdCopy) {
		return err
	} else if err != nil {
		// Without sssd, the directory's users would be locked out.
		log.Warn("sssd starts with its last config: "+err.Error(), "hint", "check "+sssdConf+", and that /run has room")
	}
	// sssd looks for snippets beside its config.
	if err := atomicfile.Symlink(sssdSnippets, sssdDir+"/conf.d"); err != nil {
		return err
	}
	// After a kill, sssd would take whatever has its old process id for itself.
	for _, pidFile := range []string{"/run/sssd.pid", "/run/sssd/sssd.pid"} {
		if err := os.Remove(pidFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot clear sssd's pid file: %w", err)
		}
	}
	return nil
}
