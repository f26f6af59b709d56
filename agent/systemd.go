package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// notifySystemd does nothing outside a Type=notify unit. If a message is lost,
// systemd's own time-outs take over.
func notifySystemd(message string) {
	_, _ = systemd.SdNotify(false, message)
}

// notifyStopping asks for the time that stopping may take, whatever the unit's TimeoutStopSec.
func notifyStopping(limit time.Duration) {
	const margin = 5 * time.Second
	notifySystemd(fmt.Sprintf("STOPPING=1\nEXTEND_TIMEOUT_USEC=%d", (limit + margin).Microseconds()))
}

// tellSystemd reports readiness, and feeds the watchdog while the daemon is live.
func (d *daemon) tellSystemd(ctx context.Context) {
	if d.plan.env.get("NOTIFY_SOCKET") == "" {
		return
	}
	if limit, err := systemd.SdWatchdogEnabled(false); err == nil && limit > 0 {
		go d.feedWatchdog(ctx, max(limit/3, time.Millisecond))
	}
	for pause := 25 * time.Millisecond; !d.stopping.Load(); pause = min(2*pause, time.Second) {
		err := d.ready(ctx)
		if err == nil {
			notifySystemd("READY=1\nSTATUS=ready")
			return
		}
		// A start that timed out for want of a controller would take sshd down with it.
		reason, _, _ := strings.Cut(err.Error(), "\n")
		notifySystemd(fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d\nSTATUS=%s", (30 * time.Second).Microseconds(), reason))
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (d *daemon) feedWatchdog(ctx context.Context, interval time.Duration) {
	every(ctx, interval, func() {
		if d.live(ctx) == nil {
			notifySystemd(systemd.SdNotifyWatchdog)
		}
	})
}
