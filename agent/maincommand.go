package agent

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
)

// mainProcess is the main command. Unlike a service, it runs once.
type mainProcess struct {
	*supervise.Process
	since time.Time
}

func (d *daemon) startMain() (*mainProcess, error) {
	p := d.plan
	d.log.Info("Slurm is usable; starting the main command", "command", p.Command[0])
	command := supervise.Command{Path: p.env.command(p.Command[0]), Argv: p.Command, Env: p.env.forChildren(), OOMScore: d.limits.unprotected()}
	process, err := d.reaper.StartAttached(d.jail.inside(command), [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, d.umask)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot start the main command: %w", err),
			"check that it is built for this machine, or that a script starts with a #! line and has no CRLF line ends")
	}
	main := &mainProcess{process, time.Now()}
	d.main.Store(main)
	return main, nil
}

func (d *daemon) stopMain(ctx context.Context, main *mainProcess, sig syscall.Signal) (status int) {
	if !main.Stop(ctx, sig) {
		d.log.Warn("the main command did not stop in time and was killed", "hint", "raise --grace and the pod's grace period")
		return 128 + int(syscall.SIGKILL)
	}
	exit := main.Wait()
	d.log.Info("the main command " + exit.String())
	return exit.Code()
}
