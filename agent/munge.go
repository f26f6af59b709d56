package agent

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"sagent/agent/internal/sackd"
	"sagent/agent/internal/supervise"
)

const (
	mungeSocket = sackd.MungeSocket
	// noMunge is one more state of the controller.
	noMunge sackd.Code = "no-munge"

	socketInterval = 250 * time.Millisecond
	pingInterval   = 10 * time.Second
	// retryInterval is the pause between pings while one fails.
	retryInterval = 2 * time.Second
	pingTimeout   = 15 * time.Second
)

// mungeWatch stands in sackd's place where a munged beside the daemon does the
// authenticating. Without the key, it can only have scontrol ask the controller.
type mungeWatch struct {
	ping   func(context.Context) (string, error) // nil without scontrol
	log    *slog.Logger
	usable chan struct{}

	mu     sync.Mutex
	status sackd.Status
}

func (d *daemon) watchMunge(ctx context.Context) *mungeWatch {
	w := &mungeWatch{log: d.log, usable: make(chan struct{}), status: sackd.Status{Code: sackd.Connecting, Since: time.Now()}}
	if path := d.plan.env.find("scontrol"); path != "" {
		command := d.jail.inside(supervise.Command{Argv: []string{path, "ping"}, Env: d.plan.env.forChildren(), Dir: "/"})
		w.ping = func(ctx context.Context) (string, error) {
			ctx, cancel := context.WithTimeout(ctx, pingTimeout)
			defer cancel()
			return d.reaper.Output(ctx, command)
		}
	}
	go w.run(ctx)
	return w
}

func (w *mungeWatch) run(ctx context.Context) {
	for ctx.Err() == nil {
		p, pause := w.look(ctx), pingInterval
		if p.Code == noMunge {
			pause = socketInterval
		} else if p.Code.Fault() {
			pause = retryInterval
		}
		if ctx.Err() == nil {
			w.report(p)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (w *mungeWatch) look(ctx context.Context) sackd.Problem {
	// munged logs each caller that says nothing, so it is left alone while all is well.
	if code := w.Status().Code; code != sackd.OK && code != sackd.Unwatched && !answers(mungeSocket) {
		return sackd.Problem{Code: noMunge, Message: "no munged answers on " + mungeSocket, Hint: "run munged beside the daemon, with /run/munge on a volume that both share"}
	}
	if !isClosed(w.usable) {
		close(w.usable)
	}
	if w.ping == nil {
		return sackd.Problem{Code: sackd.Unwatched, Message: "scontrol is not installed"}
	}
	output, _ := w.ping(ctx) // the output says more than the status
	return judgePing(output)
}

// judgePing reads lines such as "Slurmctld(primary) at ctl is UP".
func judgePing(output string) sackd.Problem {
	var down []string
	for line := range strings.Lines(output) {
		if f := strings.Fields(line); len(f) == 5 && strings.HasPrefix(f[0], "Slurmctld(") {
			if f[4] == "UP" {
				return sackd.Problem{Code: sackd.OK, Message: "the controller at " + f[2] + " answers"}
			}
			down = append(down, f[2])
		}
	}
	if len(down) > 0 {
		return sackd.Problem{Code: sackd.Unreachable, Message: "the controller at " + strings.Join(down, ", ") + " does not answer",
			Hint: "check that slurmctld runs, and that both sides have the same MUNGE key and the same time"}
	}
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return sackd.Problem{Code: sackd.NoAnswer, Message: strings.TrimSuffix("scontrol ping got no answer: "+lines[len(lines)-1], ": "),
		Hint: "check /etc/slurm/slurm.conf, which is the jail's if there is one, and the route to the controller"}
}

func (w *mungeWatch) report(p sackd.Problem) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.status
	if s.Code != p.Code {
		if s.Since = time.Now(); p.Code.Fault() {
			s.LastError, s.ErrorTime = p.Message, s.Since
			w.log.Warn(p.Message, "problem", string(p.Code), "hint", p.Hint)
		} else {
			w.log.Info(p.Message)
		}
	}
	s.Code, s.Message, s.Hint, s.Authenticated = p.Code, p.Message, p.Hint, s.Authenticated || !p.Code.Fault()
}

func (w *mungeWatch) Usable() <-chan struct{} { return w.usable }

func (w *mungeWatch) Reload() {}

func (w *mungeWatch) Status() sackd.Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status
}
