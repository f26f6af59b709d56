package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/netutil"

	"sagent/internal/hint"
)

const healthLimit = 5 * time.Second

// live fails only when the daemon itself is stuck. A restart of the pod would
// end every session, and mends nothing else.
func (d *daemon) live(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthLimit)
	defer cancel()
	if !d.reaper.Alive(ctx) {
		return errors.New("the daemon is not reaping its children")
	}
	return nil
}

// ready reports why the pod should get no new users.
func (d *daemon) ready(ctx context.Context) error {
	if drain := d.draining.Load(); drain != nil && !d.stopping.Load() {
		return errors.New(drain.reason())
	}
	return d.serving(ctx)
}

// serving is ready, but holds during a drain, in which the controller and the workers must still reach srun.
func (d *daemon) serving(ctx context.Context) error {
	if d.stopping.Load() {
		return errors.New("the daemon is stopping")
	}
	if step := d.startup.Load(); step != nil {
		return errors.New(step.reason)
	}
	if d.plan.Auth == AuthMunge && !isClosed(d.slurm.Usable()) {
		return errors.New("waiting for MUNGE's socket " + mungeSocket)
	}
	if d.sshd != nil {
		if err := d.sshd.probe(ctx); err != nil {
			return err
		}
	}
	if d.plan.ReadyWhen == ReadyWhenSlurm && !d.slurm.Status().Authenticated {
		if d.plan.Auth == AuthMunge {
			return errors.New("the controller has not yet answered")
		}
		return errors.New("sackd has not yet authenticated to the controller")
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// healthListeners are opened before any child starts, so that a port in use
// is an error with nothing to undo.
type healthListeners struct {
	status net.Listener
	http   net.Listener // nil without --health-addr
}

func listenHealth(addr string) (h healthListeners, err error) {
	_ = os.Remove(statusSocket) // a dead daemon's, since this one holds the lock
	if h.status, err = net.Listen("unix", statusSocket); err == nil {
		// Any user may ask why Slurm does not answer. The status holds no secret.
		err = os.Chmod(statusSocket, 0o666)
	}
	if err != nil {
		h.close()
		return h, hint.With(fmt.Errorf("cannot open the status socket: %w", err), "make /run writable")
	}
	if addr == "" {
		return h, nil
	}
	if h.http, err = net.Listen("tcp", addr); err != nil {
		h.close()
		return h, hint.With(fmt.Errorf("cannot serve health checks: %w", err), "choose another --health-addr")
	}
	return h, nil
}

func (h healthListeners) close() {
	for _, l := range []net.Listener{h.status, h.http} {
		if l != nil {
			_ = l.Close()
		}
	}
}

// maxClients keeps callers from using up the descriptors that restarts need.
const maxClients = 64

func (h healthListeners) serve(d *daemon) {
	go d.serveStatus(netutil.LimitListener(h.status, maxClients))
	if h.http == nil {
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET /livez", verdict(d.live))
	mux.Handle("GET /readyz", verdict(d.ready))
	mux.Handle("GET /servez", verdict(d.serving))
	mux.HandleFunc("GET /metrics", d.serveMetrics)
	server := &http.Server{
		Handler: mux, ReadTimeout: healthLimit, WriteTimeout: 2 * healthLimit, MaxHeaderBytes: 16 << 10, ConnState: new(clients).track,
		ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false)
	go func() { _ = server.Serve(h.http) }() // it ends when the listener closes
}

func verdict(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
