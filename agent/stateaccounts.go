package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
	"sagent/internal/textfile"
	"sagent/userctl"
)

const (
	// accountsInterval is about how long a change takes to reach the other replicas.
	accountsInterval = 200 * time.Millisecond
	accountsRetry    = 3 * time.Second
	// firstSyncWait bounds how long the start waits for the accounts. Root can then log in and look.
	firstSyncWait = 20 * time.Second
)

// SyncReport is what `sagent user sync` prints for the daemon.
type SyncReport struct {
	userctl.Synced
	Error string `json:"error"`
	Hint  string `json:"hint"`
}

// stateVolume keeps the pod's account files and those of the state directory the same.
type stateVolume struct {
	replica *userctl.Replica
	command supervise.Command
	reaper  *supervise.Reaper
	log     *slog.Logger
	// failure is nil while the last sync has succeeded.
	failure atomic.Pointer[Fault]
}

func (d *daemon) followAccounts(ctx context.Context) *stateVolume {
	v := &stateVolume{
		replica: userctl.NewReplica(d.plan.State.Dir), reaper: d.reaper, log: d.log,
		command: supervise.Command{Path: ownExecutable, Argv: []string{"sagent", "user", "sync"}, Env: d.plan.env.forChildren(), Dir: "/"},
	}
	v.failure.Store(fault("the accounts of the state volume are not loaded yet", time.Now()))
	tried := make(chan struct{})
	go v.follow(ctx, tried)
	select {
	case <-tried:
	case <-ctx.Done():
	case <-time.After(firstSyncWait):
		d.log.Warn("starting without the accounts of the state volume, which does not answer", "hint", "check the volume of --state-dir")
	}
	return v
}

// follow polls, since a network volume reports no other pod's writes. It closes tried after the first sync.
func (v *stateVolume) follow(ctx context.Context, tried chan<- struct{}) {
	defer v.replica.Close()
	// From here on, a change on another replica waits for this one.
	_ = v.replica.Reached(0) // the sync reports it
	synced, syncedAt := v.versions(), time.Now()
	v.sync(ctx)
	close(tried)
	every(ctx, accountsInterval, func() {
		now := v.versions()
		if slices.Equal(now, synced) && (v.failure.Load() == nil || time.Since(syncedAt) < accountsRetry) {
			return
		}
		// An editor may be halfway through a file.
		if time.Sleep(accountsInterval / 10); slices.Equal(now, v.versions()) {
			v.sync(ctx)
			synced, syncedAt = now, time.Now()
		}
	})
}

func (v *stateVolume) versions() []fileVersion {
	var stat syscall.Stat_t
	// Opening the file makes NFS ask the server, where stat(2) may answer from its cache.
	if f, err := os.Open(v.replica.StoreFile()); err == nil {
		_ = syscall.Fstat(int(f.Fd()), &stat)
		_ = f.Close()
	}
	all := []fileVersion{{stat.Ino, stat.Size, stat.Ctim}}
	for _, name := range userctl.AccountFiles() {
		all = append(all, versionOf("/etc/"+name))
	}
	return all
}

// sync uses a child, so that many accounts cost the daemon no memory.
func (v *stateVolume) sync(ctx context.Context) {
	output, err := v.reaper.Output(ctx, v.command)
	var report SyncReport
	if json.Unmarshal([]byte(output), &report) != nil {
		report.Error = fmt.Sprint("cannot sync the accounts with the state volume: ", errors.Join(err, errors.New(strings.TrimSpace(output))))
	} else if report.Error == "" {
		if err := v.replica.Reached(report.Generation); err != nil {
			report.Error, report.Hint = "cannot tell the other replicas of this one: "+textfile.Plain(err).Error(), "the volume of --state-dir must support fcntl locks"
		}
	}
	for _, warning := range report.Warnings {
		v.log.Warn("users: " + warning)
	}
	switch old := v.failure.Load(); {
	case ctx.Err() != nil:
	case report.Error == "":
		v.failure.Store(nil)
	case old == nil || old.Message != report.Error:
		v.failure.Store(fault(report.Error, time.Now()))
		v.log.Error(report.Error, "hint", report.Hint)
	}
}

// addTo returns the fault that lasts, or "".
func (v *stateVolume) addTo(s *Status) string {
	if v == nil {
		return ""
	}
	failure := v.failure.Load()
	if s.noteFault(failure); failure == nil {
		return ""
	}
	return failure.Message
}
