package volumes

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
	"sagent/agent/status"
)

const (
	probeInterval = 2 * time.Second
	// stallLimit is how long an answer may take. With probeInterval, a stall is named within 9 seconds.
	stallLimit = 7 * time.Second
)

// ProbeHelper is the name of the helper that runs Probe.
const ProbeHelper = "probe-volumes"

// Probe is the helper. At each change it prints the mount points that do not
// answer. It ends with its standard input, and so with the daemon.
func Probe(points []string) error {
	runtime.GOMAXPROCS(1)
	supervise.ReserveThreads(len(points) + 3)
	out := json.NewEncoder(os.Stdout)
	p := prober{answers: answers, interval: probeInterval, limit: stallLimit}
	go p.follow(context.Background(), points, func(stalled []string) { _ = out.Encode(stalled) }) // it fails only once the daemon is gone
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// answers blocks on a hard mount whose server is away. A soft one, or a FUSE whose server has died, gives an error.
func answers(point string) bool {
	err := syscall.Statfs(point, new(syscall.Statfs_t))
	lost := []error{syscall.EIO, syscall.ETIMEDOUT, syscall.ESTALE, syscall.ENOTCONN, syscall.EHOSTDOWN, syscall.ESHUTDOWN}
	return !slices.ContainsFunc(lost, func(cause error) bool { return errors.Is(err, cause) })
}

type prober struct {
	answers         func(point string) bool
	interval, limit time.Duration
}

// follow has one call at most on each volume, however long that hangs.
func (p prober) follow(ctx context.Context, points []string, changed func(stalled []string)) {
	var mu sync.Mutex
	stalled := []string{}
	set := func(point string, now bool) {
		mu.Lock()
		defer mu.Unlock()
		if slices.Contains(stalled, point) == now {
			return
		}
		if stalled = slices.DeleteFunc(slices.Clone(stalled), func(other string) bool { return other == point }); now {
			stalled = append(stalled, point)
		}
		changed(stalled)
	}
	var each sync.WaitGroup
	for _, point := range points {
		each.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(p.interval) {
				set(point, !p.ask(point, func() { set(point, true) }))
			}
		})
	}
	each.Wait()
}

// ask calls late if the answer is, and waits on.
func (p prober) ask(point string, late func()) bool {
	answer := make(chan bool, 1)
	go func() { answer <- p.answers(point) }()
	select {
	case ok := <-answer:
		return ok
	case <-time.After(p.limit):
		late()
		return <-answer
	}
}

// Check asks each volume once. A call that hangs keeps its thread, so the daemon must not use this.
func Check() ([]status.Volume, error) {
	groups, err := List()
	stalled := paths(groups)
	answered := make(chan string, len(groups))
	for _, point := range stalled {
		go func() {
			if answers(point) {
				answered <- point
			}
		}()
	}
	for limit := time.After(stallLimit); len(stalled) > 0; {
		select {
		case point := <-answered:
			stalled = slices.DeleteFunc(stalled, func(other string) bool { return other == point })
		case <-limit:
			return mark(groups, stalled), err
		}
	}
	return mark(groups, nil), err
}
