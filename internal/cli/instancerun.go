package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"

	"sagent/internal/fleet"
	"sagent/internal/remote"
	"sagent/internal/slurm"
	"sagent/internal/sshconfig"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// interruptible ends at the first signal, and leaves the second to end the program.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored) // as under nohup
	ctx, stop := signal.NotifyContext(ctx, append(signals, syscall.SIGTERM)...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (f *loginFlags) client() (*remote.Client, error) {
	f.ssh.Address = slurm.Addresses()
	client, err := remote.New(remote.ThisUser(), f.ssh)
	if errors.Is(err, sshconfig.ErrBadOption) {
		return nil, usageError{err}
	} else if err != nil {
		return nil, statusError{err, fleet.NotReached}
	}
	return client, nil
}

// job returns the work for each node. template has all of the command but its output.
func (f *loginFlags) job(client *remote.Client, template remote.Command) fleet.Job {
	template.Line = f.Line()
	return func(ctx context.Context, node string, stdout, stderr io.Writer, started func()) (int, error) {
		command := template
		command.Stdout, command.Stderr, command.Started = stdout, stderr, started
		return client.Run(ctx, node, command)
	}
}

func (f *loginFlags) runOne(ctx context.Context, node string) error {
	if f.tty && !isTerminal(os.Stdin) {
		return misuse("-t needs a terminal on standard input", "drop -t, or log in with ssh -t")
	}
	f.ssh.Attended = hasTerminal() || os.Getenv("SSH_ASKPASS") != ""
	f.ssh.Warn = func(err error) { printWarning(os.Stderr, err) }
	client, err := f.client()
	if err != nil {
		return err
	}
	job := f.job(client, remote.Command{Stdin: os.Stdin, Terminal: isTerminal(os.Stdin) && (f.tty || !f.hasCommand())})
	ctx, stop := interruptible(ctx)
	defer stop()
	r := fleet.RunOne(ctx, job, node, f.timeout, os.Stdout, os.Stderr)
	if r.Err == nil || r.Status == fleet.Interrupted {
		return exitStatus(r.Status)
	}
	return statusError{fmt.Errorf("%s: %w", node, r.Err), r.Status}
}

func hasTerminal() bool {
	tty, err := os.Open("/dev/tty")
	return err == nil && tty.Close() == nil
}

func (f *loginFlags) runMany(ctx context.Context, nodes []string) error {
	plan := fleet.Plan{Nodes: nodes, Parallel: min(*f.parallel, len(nodes)), Timeout: f.timeout}
	// A node that dies must give up its place.
	f.ssh.AliveInterval = 15 * time.Second
	f.ssh.Warn = func(err error) { printWarning(plan.Progress.Above(os.Stderr), err) }
	var command remote.Command
	if len(nodes) == 1 {
		command.Stdin = os.Stdin
	}
	client, err := f.client()
	if err != nil {
		return err
	}
	if err := f.ask(ctx, client, nodes); err != nil {
		return err
	}
	plan.Job = f.job(client, command)
	if f.outputDir != "" {
		files, err := fleet.Files(f.outputDir)
		if err != nil {
			return err
		}
		plan.Sinks = append(plan.Sinks, files)
	}
	if isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" {
		plan.Progress = fleet.ShowProgress(os.Stderr, func() int {
			width, _, _ := term.GetSize(int(os.Stderr.Fd()))
			return cmp.Or(width, 80)
		}, len(nodes))
	}
	switch stdout := plan.Progress.Above(os.Stdout); {
	case f.group:
		plan.Sinks = append(plan.Sinks, fleet.Groups(stdout, plan.Parallel))
	case f.jsonLines:
		plan.Sinks = append(plan.Sinks, fleet.JSON(stdout, plan.Parallel))
	case f.outputDir == "":
		plan.Sinks = append(plan.Sinks, fleet.Lines(stdout, plan.Progress.Above(os.Stderr)))
	}

	ctx, stop := interruptible(ctx)
	defer stop()
	results, err := plan.Run(ctx)
	// A script, or kubectl exec, would otherwise get a status without its reason.
	if f.outputDir != "" && (isTerminal(os.Stderr) || fleet.Status(results) != 0) {
		fmt.Fprintf(os.Stderr, "sagent: each node's output is in %s, as NODE.out and NODE.err\n", safe(f.outputDir))
	}
	fmt.Fprint(os.Stderr, fleet.Summary(results))
	switch {
	case ctx.Err() != nil:
		return exitStatus(fleet.Interrupted)
	case err != nil:
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return exitStatus(fleet.Status(results))
}
