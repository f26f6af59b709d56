package slurmauth

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// fetchFailed is what sackd says before it sleeps for ten seconds. Before Slurm 24.11 it exits instead.
const fetchFailed = "Failed to load configs from slurmctld"

// retryNoise marks the lines that sackd repeats for each failed fetch. The
// watch gives their cause once, in plain words.
var retryNoise = []string{
	fetchFailed,
	"failed to fetch remote configs",
	"getaddrinfo",
	"slurm_set_addr",
	"Unable to resolve",
	"Unable to establish control machine address",
	"Socket timed out on send/recv operation",
	"Zero Bytes were transmitted or received",
	"Protocol authentication error",
	"protocol_version",
	"Incompatible versions of client and server code",
}

const (
	repeatAfter   = 10 * time.Minute
	maxRemembered = 256
)

// logFilter picks the log level of each line that sackd prints, so that no error floods the log.
type logFilter struct {
	mu   sync.Mutex
	seen map[string]time.Time
}

func (f *logFilter) level(line string) slog.Level {
	level := slog.LevelWarn
	switch {
	case strings.Contains(line, "fatal:"):
		level = slog.LevelError
	case !strings.Contains(line, "error:") && !strings.Contains(line, "warning:"):
		return slog.LevelInfo
	case slices.ContainsFunc(retryNoise, func(noise string) bool { return strings.Contains(line, noise) }):
		return slog.LevelDebug
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.seen[line]) < repeatAfter {
		return slog.LevelDebug
	}
	if len(f.seen) >= maxRemembered {
		clear(f.seen)
	}
	f.seen[line] = time.Now()
	return level
}
