package health

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sagent/agent/internal/lifecycle"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// notifySystemd does nothing outside a Type=notify unit. If a message is lost,
// systemd's own time-outs take over.
func notifySystemd(message string) {
	_, _ = systemd.SdNotify(false, message)
}

// tellSystemd reports readiness, and feeds the watchdog while the daemon is live.
func (s *Server) tellSystemd(ctx context.Context) {
	if s.Env.Get("NOTIFY_SOCKET") == "" {
		return
	}
	if limit, err := systemd.SdWatchdogEnabled(false); err == nil && limit > 0 {
		go lifecycle.Every(ctx, max(limit/3, time.Millisecond), func() {
			if s.live(ctx) == nil {
				notifySystemd(systemd.SdNotifyWatchdog)
			}
		})
	}
	for pause := 25 * time.Millisecond; !s.Runner.Stopping() && ctx.Err() == nil; pause = min(2*pause, time.Second) {
		err := s.Runner.Ready(ctx)
		if err == nil {
			notifySystemd("READY=1\nSTATUS=ready")
			return
		}
		// A start that timed out for want of a controller would take sshd down with it.
		reason, _, _ := strings.Cut(err.Error(), "\n")
		notifySystemd(fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d\nSTATUS=%s", (30 * time.Second).Microseconds(), reason))
		lifecycle.Sleep(ctx, pause)
	}
}
