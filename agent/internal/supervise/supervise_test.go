package supervise

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

// reaper starts late, since it would take the fuzzer's workers from it.
var reaper = sync.OnceValue(func() *Reaper {
	r := new(Reaper)
	if err := r.Start(); err != nil {
		panic(err)
	}
	return r
})

// TestMain can then end the process's first thread.
func init() { runtime.LockOSThread() }

// TestMain doubles as a child that sends its argument to the notify socket.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "notify" {
		if _, err := systemd.SdNotify(false, os.Args[2]); err != nil {
			panic(err)
		}
		time.Sleep(time.Minute)
		return
	}
	if len(os.Args) == 3 && os.Args[1] == "hand-over" {
		_, _ = systemd.SdNotify(false, "READY=1\nMAINPID="+os.Args[2])
		return
	}
	if len(os.Args) == 2 && os.Args[1] == "end-first-thread" {
		_, _, _ = syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	}
	if len(os.Args) == 2 && os.Args[1] == "serve-forks" {
		if err := ServeForks(os.Stdin, nil); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

func shell(script string) Command {
	self, _ := os.Executable()
	return Command{Argv: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH"), "SELF=" + self}}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never true: " + what)
		}
	}
}

// logBuffer can be read while a service writes to it.
type logBuffer struct {
	sync.Mutex
	text string
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	b.text += string(line)
	return len(line), nil
}

func (b *logBuffer) count(text string) int {
	b.Lock()
	defer b.Unlock()
	return strings.Count(b.text, text)
}

func supervise(t *testing.T, spec Spec) (s *Service, log *logBuffer, stop func(context.Context)) {
	t.Helper()
	spec.Name, spec.StopSignal, log = "child", syscall.SIGTERM, &logBuffer{}
	s, err := reaper().Supervise(spec, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	var once sync.Once
	stop = func(ctx context.Context) { once.Do(func() { s.Stop(ctx) }) }
	t.Cleanup(func() { stop(t.Context()) })
	return s, log, stop
}

// socketPath is short, as a socket's must be.
func socketPath(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "n")
}

func TestNoStatusIsLost(t *testing.T) {
	var all sync.WaitGroup
	for i := 1; i <= 100; i++ {
		all.Go(func() {
			output, err := reaper().Output(t.Context(), shell(fmt.Sprintf("(true &); echo %d; exit %[1]d", i)))
			if output != fmt.Sprintln(i) || err == nil || !strings.HasSuffix(err.Error(), fmt.Sprint("status ", i)) {
				t.Errorf("child %d: got %q, %v", i, output, err)
			}
		})
	}
	all.Wait()
}

func TestOrphansAreReaped(t *testing.T) {
	pid, err := reaper().Output(t.Context(), shell("sleep 0.1 >/dev/null 2>&1 & printf $!"))
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "the orphan is gone", func() bool { _, err := os.Stat("/proc/" + pid); return err != nil })
}

func TestOutputGivesUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := reaper().Output(ctx, shell("exec sleep 600")); err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Errorf("got %v", err)
	}
}

func TestACrashLoopIsLoggedOnce(t *testing.T) {
	s, log, _ := supervise(t, Spec{Command: shell("date '+[%FT%T.%N] bad flag' >&2; exit 3")})
	eventually(t, "three restarts", func() bool { return s.Status().Restarts >= 3 })
	if got := s.Status().LastError; got != "exited with status 3: bad flag" || log.count(`msg="bad flag"`) != 1 || log.count("restarting") != 1 {
		t.Errorf("the last error is %q, and the log:\n%s", got, log.text)
	}
}

// The sender exits at once, so its message races with its death.
func TestHandOver(t *testing.T) {
	for range 20 {
		pidFile := filepath.Join(t.TempDir(), "pid")
		s, _, stop := supervise(t, Spec{
			Command:      shell(`exec $SELF hand-over $(sleep 600 >/dev/null 2>&1 & echo $!)`),
			NotifySocket: socketPath(t), PIDFile: pidFile,
		})
		eventually(t, "sleep is the main process", func() bool {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", s.Status().PID))
			return string(name) == "sleep\n" && s.Status().State == Running
		})
		status := s.Status()
		if recorded, _ := os.ReadFile(pidFile); status.Restarts != 0 || string(recorded) != identity(status.PID) {
			t.Fatalf("got %+v, and recorded %q", status, recorded)
		}
		if stop(t.Context()); identity(status.PID) != "" {
			t.Fatal("the successor outlived Stop")
		}
	}
}

func TestStrangersAreIgnored(t *testing.T) {
	stranger, _, _ := supervise(t, Spec{Command: shell("exec sleep 600")})
	eventually(t, "the stranger runs", func() bool { return stranger.Status().PID != 0 })
	path := socketPath(t)
	s, log, _ := supervise(t, Spec{Command: shell(fmt.Sprintf("exec $SELF notify 'READY=1\nMAINPID=%d'", stranger.Status().PID)), NotifySocket: path})
	eventually(t, "the MAINPID is refused", func() bool { return log.count("ignoring a MAINPID") == 1 })
	t.Setenv("NOTIFY_SOCKET", path)
	if _, err := systemd.SdNotify(false, "READY=1"); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the sender is refused", func() bool { return log.count("ignoring a notification") == 1 })
	if got := s.Status(); got.State != Starting || got.PID == stranger.Status().PID {
		t.Errorf("got %+v", got)
	}
}

func TestStopKillsWhatIgnoresIt(t *testing.T) {
	s, log, stop := supervise(t, Spec{Command: shell("trap '' TERM; echo deaf; exec sleep 600")})
	eventually(t, "the trap is set", func() bool { return log.count("deaf") == 1 })
	pid := s.Status().PID
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if stop(ctx); identity(pid) != "" || s.Status().State != Stopped || log.count("was killed") != 1 {
		t.Errorf("got %+v, and the log:\n%s", s.Status(), log.text)
	}
}

func TestEndLeftoverChecksTheStartTime(t *testing.T) {
	s, _, _ := supervise(t, Spec{Command: shell("exec sleep 600")})
	eventually(t, "it runs", func() bool { return s.Status().PID != 0 })
	pid, file := s.Status().PID, filepath.Join(t.TempDir(), "pid")
	if err := os.WriteFile(file, fmt.Appendf(nil, "%d 1\n", pid), 0o600); err != nil || EndLeftover(file) {
		t.Fatalf("a process with a reused id was ended (%v)", err)
	}
	if record(file, pid); !EndLeftover(file) || identity(pid) != "" {
		t.Error("the leftover lives")
	}
}

func TestLeftoverLivesWhileAnyThreadDoes(t *testing.T) {
	s, _, _ := supervise(t, Spec{Command: shell("exec $SELF end-first-thread")})
	eventually(t, "its first thread has ended", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.Status().PID))
		return strings.Contains(string(stat), ") Z ")
	})
	if identity(s.Status().PID) == "" {
		t.Error("it counts as gone")
	}
}

func TestBackoff(t *testing.T) {
	seen := map[time.Duration]bool{}
	for failures := 1; failures < 200; failures++ {
		delay := backoff(failures)
		if seen[delay] = true; delay < firstDelay/2 || delay > maxDelay || (failures == 1 && delay > firstDelay) || (failures > 7 && delay < maxDelay/2) {
			t.Errorf("after %d failures: %s", failures, delay)
		}
	}
	if len(seen) < 100 {
		t.Errorf("only %d different delays", len(seen))
	}
}

func TestNotificationInAnyOrder(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		pid := rapid.IntRange(2, 1<<22).Draw(t, "pid")
		lines := rapid.Permutation([]string{"READY=1", fmt.Sprint("MAINPID=", pid), "STATUS=MAINPID=7", ""}).Draw(t, "lines")
		if got := parseNotification(strings.Join(lines, "\n")); !got.ready || got.mainPID != pid {
			t.Fatalf("got %+v", got)
		}
	})
}

func FuzzParseNotification(f *testing.F) {
	f.Add("READY=1\nMAINPID=-1")
	f.Fuzz(func(t *testing.T, text string) {
		if pid := parseNotification(text).mainPID; pid < 0 || pid == 1 {
			t.Errorf("would signal %d", pid)
		}
	})
}

func FuzzWithoutTime(f *testing.F) {
	f.Add("[2026-01-02T03:04:05.678] error: x")
	f.Add("(2026-01-02  3:04:05): [sssd] x")
	f.Fuzz(func(t *testing.T, line string) {
		if got := withoutTime(line); !strings.HasSuffix(line, got) || (got != line && !strings.ContainsAny(line[:1], "[(")) {
			t.Errorf("got %q", got)
		}
	})
}
