package agent

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
	"sagent/userctl"
)

// DefaultUsersSource is not that of `sagent user apply`, so that neither undoes the other.
const DefaultUsersSource = "daemon"

// UsersSettings name the team file that the daemon applies. The rest is as for userctl.ApplyOptions.
type UsersSettings struct {
	File         string
	Source       string
	FormerSource string
	Prune, Adopt bool
	// Fallback keeps the team as it was last applied, for a start at which File has problems.
	Fallback string
}

// UsersStatus is how things stand with the team file.
type UsersStatus struct {
	File string `json:"file"`
	// State is "applying" until the first run has ended, and then "applied", or "failed" if any of the file is not.
	State string `json:"state"`
	// Applied is when a run last succeeded.
	Applied *time.Time `json:"applied"`
	Error   *string    `json:"error"`
	Hint    *string    `json:"hint"`
	// Problems and Warnings are the first few of the last run.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
}

const (
	teamInterval = 2 * time.Second
	// A run can fail for what the file does not show, such as a held lock or a
	// full disk. The pause before the next one doubles up to this.
	maxTeamRetry = 30 * time.Second
	// sssdWait bounds the wait for sssd, without which a directory user's name would seem free.
	sssdWait   = 20 * time.Second
	sssdSocket = "/var/lib/sss/pipes/nss"
)

// teamWatch is nil without a team file.
type teamWatch struct {
	UsersSettings
	root   string
	env    []string
	reaper *supervise.Reaper
	log    *slog.Logger

	mu       sync.Mutex
	status   UsersStatus
	failedAt time.Time
}

// watchTeam keeps the accounts below root as the team file has them.
func (d *daemon) watchTeam(ctx context.Context, root string) *teamWatch {
	w := &teamWatch{UsersSettings: d.plan.Users, root: root, env: d.plan.env.forChildren(), reaper: d.reaper, log: d.log}
	if w.File == "" {
		go w.clearUp(ctx)
		return nil
	}
	if path, err := filepath.Abs(w.File); err == nil {
		w.File = path
	}
	if path, err := filepath.Abs(w.Fallback); err == nil && w.Fallback != "" {
		w.Fallback = path
	}
	w.status = UsersStatus{File: w.File, State: "applying", Problems: []string{}, Warnings: []string{}}
	go func() {
		for began := time.Now(); d.sssd != nil && !exists(sssdSocket) && time.Since(began) < sssdWait && ctx.Err() == nil; {
			time.Sleep(50 * time.Millisecond)
		}
		go w.clearUp(ctx)
		w.follow(ctx)
	}()
	return w
}

// fileVersion changes with a file's content. It is the zero value for a file that is not there.
type fileVersion struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func versionOf(path string) fileVersion {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat)
	return fileVersion{stat.Ino, stat.Size, stat.Ctim}
}

// follow polls, since a ConfigMap changes by a symlink swap above the file.
func (w *teamWatch) follow(ctx context.Context) {
	var (
		tried   *fileVersion
		triedAt time.Time
		pause   time.Duration // 0 after a success
	)
	every(ctx, teamInterval, func() {
		version := versionOf(w.File)
		if tried != nil && version == *tried && (pause == 0 || time.Since(triedAt) < pause) {
			return
		}
		// Half of a file that is being written could prune the other half's users.
		if time.Sleep(settleTime); versionOf(w.File) != version {
			return
		}
		if w.apply(ctx) {
			pause = 0
		} else {
			pause = min(max(2*pause, teamInterval/2), maxTeamRetry)
		}
		tried, triedAt = &version, time.Now()
	})
}

// apply reports whether it succeeded. It logs only what is news.
func (w *teamWatch) apply(ctx context.Context) bool {
	run := w.run(ctx, w.applyArgs()...)
	if w.logChanges(run); ctx.Err() != nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	old, s := w.status, &w.status
	s.State, s.Error, s.Hint, s.Problems, s.Warnings = "failed", orNull(run.Error), orNull(run.Hint), run.problemLines(), run.Warnings
	for _, warning := range run.Warnings {
		if !slices.Contains(old.Warnings, warning) {
			w.log.Warn("users: " + warning)
		}
	}
	if run.Error == "" {
		s.State, s.Applied = "applied", new(time.Now())
		return true
	}
	if old.Error == nil || *old.Error != run.Error || !slices.Equal(old.Problems, s.Problems) {
		w.failedAt = time.Now()
		for _, problem := range s.Problems {
			w.log.Error("users: " + problem)
		}
		w.log.Error("users: "+run.Error, "hint", run.Hint)
	}
	return false
}

// addTo puts the team file's state into s, and returns the fault that lasts, or "".
func (w *teamWatch) addTo(s *Status) string {
	if w == nil {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.Users = new(w.status); w.status.Error == nil {
		return ""
	}
	s.noteFault(fault(*w.status.Error, w.failedAt))
	return *w.status.Error
}

// check validates the team file for --check.
func (u UsersSettings) check() error {
	if u.File == "" {
		return nil
	}
	if err := (userctl.ApplyOptions{Source: u.Source, FormerSource: u.FormerSource}).Validate(); err != nil {
		return SettingError{err}
	}
	team, err := userctl.ReadTeam(u.File)
	if err != nil {
		return err
	}
	return team.Check()
}
