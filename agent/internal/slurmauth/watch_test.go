package slurmauth

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/lifecycle"
	"sagent/agent/internal/slurmrpc"
	"sagent/agent/internal/supervise"
	"sagent/agent/status"
	"sagent/internal/atomicfile"
	"sagent/internal/proptest"
)

func plain(text string) Key {
	return Key{content: []byte(text), signer: slurmrpc.Key{Secret: []byte(text)}}
}

func TestAWorkingKeyIsNeverGivenUp(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		names := rapid.SampledFrom([]string{"a", "b", "c"})
		ring, file, controller := keyring{inUse: plain("a")}, "a", "a"
		for range 20 {
			if rapid.Bool().Draw(t, "the file changes") {
				file = names.Draw(t, "file")
			} else {
				controller = names.Draw(t, "controller")
			}
			worked := ring.inUse.equal(plain(controller))
			ring.offer(plain(file))
			for _, key := range ring.candidates() {
				if key.equal(plain(controller)) && ring.shouldSwitch(key) {
					ring.switchOver()
				}
			}
			if works := ring.inUse.equal(plain(controller)); !works && (worked || file == controller) {
				t.Fatalf("the key in use is %s, the file's %s and the controller's %s", ring.inUse.content, file, controller)
			}
		}
	})
}

// idleWatch has no sackd and no controller. Its log goes to the builder.
func idleWatch(t *testing.T, options Options) (*watch, *strings.Builder) {
	t.Helper()
	var log strings.Builder
	dir := t.TempDir()
	return newWatch(&Sackd{Child: lifecycle.Child{Deps: lifecycle.Deps{Log: slog.New(slog.NewTextHandler(&log, nil))}}, key: plain("old"), cfg: Config{
		Options: options, KeyFile: KeyFile{Path: filepath.Join(dir, "mounted")},
		StateDir: dir, User: User{UID: os.Getuid(), GID: os.Getgid()},
	}}), &log
}

func TestEachFaultIsLoggedOncePerOutage(t *testing.T) {
	w, log := idleWatch(t, Options{})
	for _, code := range []status.Code{status.Refused, status.Refused, status.TimedOut, status.Refused, status.TimedOut, status.OK, status.OK, status.Refused} {
		w.report(status.Condition{Code: code, Message: "is-" + string(code)})
	}
	for message, want := range map[string]int{"is-refused": 2, "is-timed-out": 1, "is-ok": 1} {
		if got := strings.Count(log.String(), message); got != want {
			t.Errorf("%s was logged %d times, want %d", message, got, want)
		}
	}
}

func TestWithoutAWatchANewKeyGoesInAtOnce(t *testing.T) {
	for tls, want := range map[bool]string{true: "new", false: ""} {
		w, _ := idleWatch(t, Options{tls: tls})
		if err := os.WriteFile(w.cfg.KeyFile.Path, []byte("new"), 0o600); err != nil {
			t.Fatal(err)
		}
		w.readKey()
		if got, _ := os.ReadFile(filepath.Join(w.cfg.StateDir, "slurm.key")); string(got) != want || w.current().keyWaiting == tls {
			t.Errorf("with TLS %v, sackd got %q, and the status is %+v", tls, got, w.current())
		}
	}
}

func TestFailedLookups(t *testing.T) {
	err := &net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true, Server: "10.0.0.10:53"}}
	p := describe(Address{"ctl", 1}, err)
	if want := "the lookup of the controller's name ctl timed out at the name server 10.0.0.10"; p.Code != status.DNSFailed || p.Message != want {
		t.Errorf("got %+v", p)
	}
}

func TestUpdateCache(t *testing.T) {
	run := t.TempDir()
	cache, outside := filepath.Join(run, cacheName), filepath.Join(t.TempDir(), "outside")
	err := errors.Join(os.Mkdir(cache, 0o755), os.WriteFile(cache+"/gone.conf", nil, 0o644),
		os.WriteFile(outside, []byte("old"), 0o644), os.Symlink(outside, cache+"/slurm.conf"))
	if err != nil {
		t.Fatal(err)
	}
	files := []slurmrpc.File{{Name: "slurm.conf", Exists: true, Content: []byte("new")}, {Name: "gone.conf"}, {Name: "never.conf"}}
	for _, want := range []bool{true, false} {
		if changed, err := updateCache(run, files, atomicfile.Owner{UID: os.Getuid(), GID: os.Getgid()}); changed != want || err != nil {
			t.Errorf("got %v, %v; want %v", changed, err, want)
		}
	}
	entries, _ := os.ReadDir(cache)
	cached, _ := os.ReadFile(cache + "/slurm.conf")
	if victim, _ := os.ReadFile(outside); len(entries) != 1 || string(cached) != "new" || string(victim) != "old" {
		t.Errorf("the cache has %v and %q; the link's target has %q", entries, cached, victim)
	}
}

func conf(text string) Conf { return Conf{{Content: []byte(text)}} }

func TestCredentialLifetime(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seconds := rapid.IntRange(1, 1<<20).Draw(t, "seconds")
		form := rapid.SampledFrom([]string{
			"AuthInfo=ttl=%d", " authinfo = use_client_ids,ttl=%d # x\r", `AUTHINFO="ttl=%d"`,
			"AuthInfo=ttl=%ds", `MailProg="/a b" AuthType=auth/slurm AuthInfo=ttl=%d Epilog=/e`, "AuthInfo=use_client_ids,\\ # why\nttl=%d",
		}).Draw(t, "form")
		if got := conf(fmt.Sprintf(form, seconds) + "\n#AuthInfo=ttl=1\n").Lifetime(); got != time.Duration(seconds)*time.Second {
			t.Fatalf("got %s", got)
		}
	})
}

func FuzzSlurmConf(f *testing.F) {
	f.Add("AuthInfo=ttl=0\nSlurmUser = slurm(401)\n")
	f.Fuzz(func(t *testing.T, text string) {
		if got := conf(text).Lifetime(); got <= 0 {
			t.Errorf("a lifetime of %s", got)
		}
		for _, name := range includes(text) {
			if name == "" || strings.ContainsAny(name, "# \n") {
				t.Errorf("an Include of %q", name)
			}
		}
		if user, ok := parseSlurmUser(text); ok && !strings.Contains(text, user.name+"(") {
			t.Errorf("invented %v", user)
		}
	})
}

func TestWhatTheOldestSlurmLacks(t *testing.T) {
	for want, cfg := range map[string]Config{"slurm.jwks": {KeyFile: KeyFile{JWKS: true}}, "IPv6": {Controllers: []Address{{"fd00::1", 1}}}} {
		if err := tooOld(slurmrpc.V2311, cfg); err == nil || !strings.Contains(err.Error(), want) || tooOld(slurmrpc.V2411, cfg) != nil {
			t.Errorf("for %s, got %v", want, err)
		}
	}
	if err := tooOld(slurmrpc.V2311, Config{Controllers: []Address{{"ctl", 1}}}); err != nil {
		t.Error(err)
	}
}

func TestOnlyASackdThatMayHaveFailedIsRestarted(t *testing.T) {
	slow := supervise.Status{State: supervise.Starting, Since: time.Now().Add(-time.Minute)}
	var n sackdHealth
	expect := func(what string, seen supervise.Status, awaitsRetry, want bool) {
		t.Helper()
		if got := n.shouldRestart(seen, awaitsRetry); got != want {
			t.Errorf("%s: got %v", what, got)
		}
	}
	expect("a slow first fetch", slow, false, false)
	n.controllerWasDown()
	expect("one that has just begun", supervise.Status{State: supervise.Starting, Since: time.Now().Add(time.Minute)}, false, false)
	expect("one from an outage", slow, false, true)
	expect("a slow successor", slow, false, false)
	expect("a successor that has failed", slow, true, true)
	n.keyChanged()
	expect("one that serves", supervise.Status{State: supervise.Running}, true, false)
	expect("a later slow one", slow, false, false)
}

func TestTheReportFollowsTheWatch(t *testing.T) {
	w, _ := idleWatch(t, Options{})
	w.usable, w.gatesReady = make(chan struct{}), true
	w.report(status.Refused.With("refused", "start it"))
	w.readKey() // there is no file
	s := componenttest.Report(w.Sackd)
	if s.Controller.State != status.Refused || *s.Controller.Hint != "start it" || s.Key.Error == nil || len(s.Reasons) != 2 || w.Probe(t.Context()) == nil {
		t.Errorf("got %+v", s)
	}
	close(w.usable)
	componenttest.Check(t, os.WriteFile(w.cfg.KeyFile.Path, []byte("old"), 0o600))
	w.report(answering(Address{"ctl", 1}))
	w.readKey()
	if s := componenttest.Report(w.Sackd); !s.Controller.Authenticated || s.Reasons != nil || s.LastError == nil || w.Probe(t.Context()) != nil {
		t.Errorf("got %+v", s)
	}
}
