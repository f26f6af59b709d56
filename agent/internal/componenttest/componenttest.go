// Package componenttest runs one component without a daemon. Only tests import it.
package componenttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sagent/agent/internal/helper"
	"sagent/agent/internal/lifecycle"
	"sagent/agent/internal/supervise"
	"sagent/agent/status"
)

// reaper takes the exit of every child of the test, so a test that calls Deps cannot use os/exec.
var reaper = sync.OnceValue(func() *supervise.Reaper {
	r := new(supervise.Reaper)
	if err := r.Start(); err != nil {
		panic(err)
	}
	return r
})

// Deps logs nothing. env is all of the component's variables.
func Deps(env ...string) lifecycle.Deps {
	return lifecycle.Deps{Env: env, Reaper: reaper(), Log: slog.New(slog.DiscardHandler)}
}

// Main is a TestMain that also serves as the daemon's helpers.
func Main(m *testing.M, helpers map[string]helper.Func) {
	if len(os.Args) < 4 || os.Args[1] != "daemon" {
		m.Run()
		return
	}
	if err := helpers[os.Args[3]](os.Args[4:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Programs returns a PATH with these shell scripts, given as name and text in turn.
func Programs(t *testing.T, scripts ...string) string {
	t.Helper()
	dir := t.TempDir()
	// A fork in another test would keep the file open for writing, and so from being run.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	for pair := range slices.Chunk(scripts, 2) {
		Check(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte("#!/bin/sh\n"+pair[1]+"\n"), 0o755))
	}
	return "PATH=" + dir + ":/usr/bin:/bin"
}

// Check ends the test at an error.
func Check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Start returns once c is ready or has ended. stop returns what Run did, and is also called at the test's end.
func Start(t *testing.T, c lifecycle.Component) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	ready, result := make(chan struct{}), make(chan error, 1)
	markReady := sync.OnceFunc(func() { close(ready) })
	go func() {
		defer markReady()
		result <- c.Run(ctx, markReady)
	}()
	<-ready
	stop = sync.OnceValue(func() error { cancel(); return <-result })
	t.Cleanup(func() { _ = stop() })
	return stop
}

// Report returns a status with c's report alone.
func Report(c lifecycle.Component) (s status.Status) {
	c.Report(&s)
	return s
}

// Await returns c's report once that has want in its JSON.
func Await(t *testing.T, c lifecycle.Component, want string) status.Status {
	t.Helper()
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		s := Report(c)
		text, err := json.Marshal(s)
		if Check(t, err); strings.Contains(string(text), want) {
			return s
		} else if time.Since(began) > time.Minute {
			t.Fatalf("the report lacks %s: %s", want, text)
		}
	}
}
