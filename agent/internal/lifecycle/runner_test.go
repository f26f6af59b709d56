package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"sagent/agent/status"
)

// journal is what the components of one test have done.
type journal struct {
	mu     sync.Mutex
	events []string
}

func (j *journal) add(event string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
}

// take returns the events since the last call, once all is quiet.
func (j *journal) take() string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	events := strings.Join(j.events, ", ")
	j.events = nil
	return events
}

// fake starts once gate is closed, and ends early with what it gets on fail.
type fake struct {
	*journal
	name string
	gate chan struct{}
	fail chan error
	// slow takes all of its time to stop.
	slow bool
}

func (f *fake) Name() string             { return f.name }
func (f *fake) Report(s *status.Status)  { s.Children = append(s.Children, status.Child{Name: f.name}) }
func (f *fake) CommandLines() [][]string { return [][]string{{f.name}} }
func (f *fake) Reload()                  { f.add("reload " + f.name) }

func (f *fake) Run(ctx context.Context, ready func()) error {
	if f.add("start " + f.name); f.gate != nil {
		<-f.gate
	}
	if len(f.fail) == 0 {
		ready()
	}
	select {
	case err := <-f.fail:
		return err
	case <-ctx.Done():
	}
	limit, cancel := AwaitStop(ctx)
	defer cancel()
	if deadline, _ := limit.Deadline(); f.slow {
		f.add(fmt.Sprint(f.name, " has ", time.Until(deadline)))
		<-limit.Done()
		return nil
	}
	f.add("stop " + f.name)
	return nil
}

type fakeDrain struct {
	fake
	done chan struct{}
}

func (f *fakeDrain) Report(s *status.Status) { s.Drain = &status.Drain{Sessions: 1} }

func (f *fakeDrain) Drain(ctx context.Context) {
	f.add("drain")
	Await(ctx, f.done, time.Hour)
}

type trial struct {
	*Runner
	*journal
	t       *testing.T
	signals chan os.Signal
	result  chan error
}

func run(t *testing.T, j *journal, components ...Component) trial {
	r := trial{NewRunner(components, 100*time.Second, slog.New(slog.DiscardHandler)), j, t, make(chan os.Signal), make(chan error, 1)}
	go func() { r.result <- r.Run(r.signals) }()
	return r
}

func (r trial) expect(events, state string) {
	r.t.Helper()
	if got, s := r.take(), r.Status(r.t.Context(), status.Status{}); got != events || s.State != state {
		r.t.Errorf("got %q and the state %s, want %q and %s", got, s.State, events, state)
	}
}

func (r trial) ends(want error) {
	r.t.Helper()
	if err := <-r.result; !errors.Is(err, want) {
		r.t.Errorf("it ended with %v, want %v", err, want)
	}
}

func TestComponentsStartInOrderAndStopInReverse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, gate := new(journal), make(chan struct{})
		r := run(t, j, &fake{journal: j, name: "a"}, &fake{journal: j, name: "b", gate: gate}, &fake{journal: j, name: "c"})
		r.expect("start a, start b", "not-ready")
		if err := r.Ready(t.Context()); fmt.Sprint(err) != "starting b" {
			t.Errorf("got %v", err)
		}
		close(gate)
		r.expect("start c", "ready")
		r.signals <- syscall.SIGHUP
		r.expect("reload a, reload b, reload c", "ready")
		r.signals <- syscall.SIGINT
		r.expect("stop c, stop b, stop a", "stopping")
		r.ends(nil)
	})
}

func TestAFailedStartStopsWhatHasStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, fail := new(journal), make(chan error, 1)
		fail <- io.EOF
		r := run(t, j, &fake{journal: j, name: "a"}, &fake{journal: j, name: "b", fail: fail}, &fake{journal: j, name: "c"})
		r.expect("start a, start b, stop a", "stopping")
		r.ends(io.EOF)
	})
}

func TestAStartThatHangsHoldsUpNoStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, gate, began := new(journal), make(chan struct{}), time.Now()
		defer close(gate)
		r := run(t, j, &fake{journal: j, name: "a"}, &fake{journal: j, name: "b", gate: gate})
		r.expect("start a, start b", "not-ready")
		r.signals <- syscall.SIGTERM
		r.ends(nil)
		if r.expect("stop a", "stopping"); time.Since(began) > startPatience+killTime {
			t.Errorf("it took %s", time.Since(began))
		}
	})
}

func TestEachComponentKeepsAShareOfTheGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := new(journal)
		r := run(t, j, &fake{journal: j, name: "a", slow: true}, &fake{journal: j, name: "b", slow: true}, &fake{journal: j, name: "c", slow: true})
		r.expect("start a, start b, start c", "ready")
		r.signals <- syscall.SIGTERM
		r.ends(nil)
		r.expect("c has 1m32s, b has 4s, a has 4s", "stopping")
	})
}

func TestADrainHoldsUpTheStop(t *testing.T) {
	for _, secondSignal := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			j, exits := new(journal), make(chan error)
			drain := &fakeDrain{fake{journal: j, name: "a"}, make(chan struct{})}
			r := run(t, j, drain, &fake{journal: j, name: "main", fail: exits})
			r.take()
			r.signals <- syscall.SIGTERM
			exits <- Exit(3)
			r.expect("drain", "draining")
			if ready, serving := r.Ready(t.Context()), r.Serving(t.Context()); ready == nil || serving != nil {
				t.Errorf("ready gives %v, and serving %v", ready, serving)
			}
			if secondSignal {
				r.signals <- syscall.SIGTERM
			} else {
				close(drain.done)
			}
			r.expect("stop a", "stopping")
			r.ends(Exit(3))
		})
	}
}

func TestAFaultIsLoggedOnce(t *testing.T) {
	var text strings.Builder
	var f Fault
	log, ended := slog.New(slog.NewTextHandler(&text, nil)), 0
	for _, err := range []error{nil, io.EOF, io.EOF, nil, nil, io.EOF} {
		if f.Set(log, err) {
			ended++
		}
	}
	if strings.Count(text.String(), "EOF") != 2 || ended != 1 || f.Get().Time.IsZero() {
		t.Errorf("it ended %d times, and logged\n%s", ended, &text)
	}
}
