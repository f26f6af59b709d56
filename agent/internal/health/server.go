// Package health reports the state of the daemon's components through the
// status socket, the kubelet's probes, Prometheus's metrics and systemd's notify socket.
package health

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/netutil"

	"sagent/agent/internal/lifecycle"
	"sagent/agent/status"
	"sagent/internal/hint"
)

const (
	timeout = 5 * time.Second
	// startWait lets a caller who comes just after the start see the started daemon.
	startWait = 3 * time.Second
	// maxStatusClients keeps callers from using up the descriptors that restarts need.
	maxStatusClients = 64
)

// Server answers for a Runner.
type Server struct {
	lifecycle.Deps
	Runner *lifecycle.Runner
	// Base is the part of the status that is no component's.
	Base status.Status

	socket net.Listener
	http   net.Listener // nil without --health-addr
}

// Listen comes before any child starts, so that a port in use is an error with nothing to undo.
func (s *Server) Listen(socket, addr string) (err error) {
	_ = os.Remove(socket) // a dead daemon's, since this one holds the lock
	if s.socket, err = net.Listen("unix", socket); err == nil {
		// Any user may ask why Slurm does not answer. The status holds no secret.
		err = os.Chmod(socket, 0o666)
	}
	if err != nil {
		s.Close()
		return hint.With(fmt.Errorf("cannot open the status socket: %w", err), "make /run writable")
	}
	if addr == "" {
		return nil
	}
	if s.http, err = net.Listen("tcp", addr); err != nil {
		s.Close()
		return hint.With(fmt.Errorf("cannot serve health checks: %w", err), "choose another --health-addr")
	}
	return nil
}

// Close ends Serve.
func (s *Server) Close() {
	for _, l := range []net.Listener{s.socket, s.http} {
		if l != nil {
			_ = l.Close()
		}
	}
}

// Serve returns at once. It answers during the start too, which can take longer than a liveness probe waits.
func (s *Server) Serve(ctx context.Context) {
	go s.tellSystemd(ctx)
	go s.serveStatus(ctx, netutil.LimitListener(s.socket, maxStatusClients))
	if s.http == nil {
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET /livez", probeHandler(s.live))
	mux.Handle("GET /readyz", probeHandler(s.Runner.Ready))
	mux.Handle("GET /servez", probeHandler(s.Runner.Serving))
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	server := &http.Server{
		Handler: mux, ReadTimeout: timeout, WriteTimeout: 2 * timeout, MaxHeaderBytes: 16 << 10, ConnState: new(clients).track,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false)
	go func() { _ = server.Serve(s.http) }() // it ends when the listener closes
}

// live fails only when the daemon itself is stuck. A restart of the pod would
// end every session, and fixes nothing else.
func (s *Server) live(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if !s.Reaper.Alive(ctx) {
		return errors.New("the daemon is not reaping its children")
	}
	return nil
}

func (s *Server) status(ctx context.Context) status.Status {
	lifecycle.Await(ctx, s.Runner.Started(), time.Until(s.Base.Started.Add(startWait)))
	return s.Runner.Status(ctx, s.Base)
}

// serveStatus writes the status to whoever connects, and reads nothing from them.
func (s *Server) serveStatus(ctx context.Context, l net.Listener) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(time.Second)
			continue
		}
		go func() {
			defer conn.Close()
			now := s.status(ctx)
			_ = conn.SetWriteDeadline(time.Now().Add(timeout))
			_ = json.NewEncoder(conn).Encode(now)
		}()
	}
}

func probeHandler(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
