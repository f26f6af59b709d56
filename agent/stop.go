package agent

import (
	"context"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
)

// sweepTime is all that stray processes get, so that one which ignores
// SIGTERM does not hold the pod for the whole grace period.
const sweepTime = 3 * time.Second

// stop ends things in the reverse order of need: users' programs may talk to
// Slurm and look up names until their last moment.
func (d *daemon) stop(sig syscall.Signal) (status int) {
	d.stopping.Store(true)
	d.log.Info("stopping")
	notifyStopping(d.plan.Grace)
	// Each stage has a share of the grace period, and what it leaves goes to the next.
	began := time.Now()
	until := func(percent int, stage func(context.Context)) {
		ctx, cancel := context.WithDeadline(context.Background(), began.Add(d.plan.Grace/100*time.Duration(percent)))
		defer cancel()
		stage(ctx)
	}
	if main := d.main.Load(); main != nil {
		until(85, func(ctx context.Context) { status = d.stopMain(ctx, main, sig) })
	}
	if d.sshd != nil {
		until(90, d.sshd.stop)
	}
	if d.slurm == nil {
		return status
	}
	until(94, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, sweepTime)
		defer cancel()
		supervise.Sweep(ctx, d.backServices()...)
	})
	if d.sssd != nil {
		until(97, d.sssd.Stop)
	}
	if d.sackd != nil {
		until(100, d.sackd.Stop)
	}
	return status
}
