package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"sagent/agent/internal/internalkeys"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
	"sagent/sshd/krl"
)

const (
	passwdInterval = 200 * time.Millisecond
	// A home appears a moment after its account. So scans follow a change at
	// pauses that grow from the first of these to the second.
	firstScanPause, lastScanPause = 500 * time.Millisecond, time.Minute
	scanLimit                     = 2 * time.Minute
	// firstScanWait is how long the homes may keep sshd from starting.
	firstScanWait = 5 * time.Second
)

func (p *plan) validateInternalFrom() error {
	for _, word := range strings.FieldsFunc(strings.Join(p.InternalFrom, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		network, err := netip.ParsePrefix(word)
		if address, addressErr := netip.ParseAddr(word); addressErr == nil && address.Zone() == "" {
			network, err = netip.PrefixFrom(address, address.BitLen()), nil
		}
		switch {
		case err != nil || network.Addr().Is4In6():
			return hint.With(fmt.Errorf("bad --internal-from %q", word), "write networks such as 10.0.0.0/16 or fd00::/64, with commas between them")
		case network != network.Masked():
			return hint.With(fmt.Errorf("bad --internal-from %q: it has bits set after the prefix", word),
				fmt.Sprintf("write %s for the network, or %s for the one address", network.Masked(), network.Addr()))
		}
		p.internalFrom = append(p.internalFrom, network)
	}
	return nil
}

// internalKeyWatch knows the keys for hops between nodes, which a login node refuses.
type internalKeyWatch struct {
	root   string
	reaper *supervise.Reaper
	log    *slog.Logger
	// changed gets a token when list has news.
	changed chan struct{}

	mu     sync.Mutex
	byHome map[string][]krl.Fingerprint
	fault  string
}

// watchInternalKeys returns after the first scan, unless that is slow.
func (d *daemon) watchInternalKeys(ctx context.Context) *internalKeyWatch {
	w := &internalKeyWatch{
		root: d.jail.root(), reaper: d.reaper, log: d.log, changed: make(chan struct{}, 1), byHome: map[string][]krl.Fingerprint{},
		fault: "some internal keys may still log in, since the homes are still being read",
	}
	scanned := make(chan struct{})
	go w.follow(ctx, sync.OnceFunc(func() { close(scanned) }))
	select {
	case <-scanned:
	case <-ctx.Done():
	case <-time.After(firstScanWait):
	}
	return w
}

func (w *internalKeyWatch) follow(ctx context.Context, scanned func()) {
	for ctx.Err() == nil {
		passwd := filepath.Join(w.root, "etc/passwd")
		actual, _ := filepath.EvalSymlinks(passwd) // if that fails, so does the scan
		// Their directory also changes when a change to the homes is complete.
		watched := []string{passwd, filepath.Dir(passwd), filepath.Dir(actual)}
		stamp := changeTimes(watched)
		// A change cuts a slow scan short, since the next begins with the new accounts.
		unchanged, cancel := context.WithCancel(ctx)
		var scans sync.WaitGroup
		scans.Go(func() { w.scanRepeatedly(unchanged, scanned) })
		every(unchanged, passwdInterval, func() {
			if !slices.Equal(changeTimes(watched), stamp) {
				cancel()
			}
		})
		cancel()
		scans.Wait()
	}
}

func changeTimes(paths []string) (stamp []syscall.Timespec) {
	for _, path := range paths {
		var stat syscall.Stat_t
		_ = syscall.Stat(path, &stat)
		stamp = append(stamp, stat.Ctim)
	}
	return stamp
}

func (w *internalKeyWatch) scanRepeatedly(ctx context.Context, scanned func()) {
	for pause := firstScanPause; ; pause = min(4*pause, lastScanPause) {
		began := time.Now()
		err := w.scan(ctx)
		if ctx.Err() != nil {
			return
		}
		w.report(err)
		scanned()
		if pause == lastScanPause {
			pause = max(pause, 20*time.Since(began)) // spare a volume that is slow
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// scan adds keys as they are found, and drops any only once every home has answered.
func (w *internalKeyWatch) scan(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, scanLimit)
	defer cancel()
	found := map[string][]krl.Fingerprint{}
	var last internalkeys.Result
	command := supervise.Command{Path: ownExecutable, Argv: append(helperArgv("sagent", helpInternalKeys), w.root), Dir: "/"}
	err := w.reaper.Run(ctx, command, func(line string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		var r internalkeys.Result
		switch {
		case json.Unmarshal([]byte(line), &r) != nil || ctx.Err() != nil:
		case r.Done:
			last = r
			cancel() // a helper with a thread that hangs cannot exit
		default:
			found[r.Home] = r.Keys
			if !slices.Equal(w.byHome[r.Home], r.Keys) {
				w.byHome[r.Home] = r.Keys
				wake(w.changed)
			}
		}
	})
	if err == nil {
		<-ctx.Done() // its last lines may still be on their way
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !last.Done:
		return cmp.Or(err, ctx.Err())
	case last.Unread > 0:
		return fmt.Errorf("%d of them failed or did not answer", last.Unread)
	}
	w.byHome = found
	return nil
}

func (w *internalKeyWatch) report(err error) {
	fault := ""
	if err != nil {
		fault = "some internal keys may still log in, since the homes cannot all be read: " + err.Error()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if fault != "" && fault != w.fault {
		w.log.Warn(fault, "hint", "check that the homes' volumes answer")
	}
	w.fault = fault
}

func (w *internalKeyWatch) list() krl.List {
	w.mu.Lock()
	defer w.mu.Unlock()
	return krl.Of(slices.Concat(slices.Collect(maps.Values(w.byHome))...))
}

func (w *internalKeyWatch) presentFault() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fault
}

// printInternalKeys is the helper. It takes root as its own, where a home's absolute links lead.
func printInternalKeys(root string) error {
	if root != "/" {
		if err := errors.Join(syscall.Chroot(root), syscall.Chdir("/")); err != nil {
			return fmt.Errorf("cannot enter %s: %w", root, err)
		}
	}
	out := json.NewEncoder(os.Stdout)
	return internalkeys.Scan("/", func(r internalkeys.Result) { _ = out.Encode(r) }) // it fails only once the daemon has stopped reading
}
