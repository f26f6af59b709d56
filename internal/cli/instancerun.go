package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"sagent/internal/fleet"
	"sagent/internal/hint"
	"sagent/internal/remote"
	"sagent/internal/shellwords"
	"sagent/internal/slurm"
	"sagent/internal/sshconfig"
)

// askAbove is the most nodes that get a command without a question.
const askAbove = 16

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// interruptible ends at the first signal, and leaves the second to end the program.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored) // as under nohup
	ctx, stop := signal.NotifyContext(ctx, append(signals, syscall.SIGTERM)...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// job returns the work for each node. template has all of the command but its output.
func (f *loginFlags) job(template remote.Command) (fleet.Job, error) {
	f.ssh.Address = slurm.Addresses()
	client, err := remote.New(remote.ThisUser(), f.ssh)
	if errors.Is(err, sshconfig.ErrBadOption) {
		return nil, usageError{err}
	} else if err != nil {
		return nil, statusError{err, fleet.NotReached}
	}
	template.Line = f.Line()
	return func(ctx context.Context, node string, stdout, stderr io.Writer, started func()) (int, error) {
		command := template
		command.Stdout, command.Stderr, command.Started = stdout, stderr, started
		return client.Run(ctx, node, command)
	}, nil
}

func (f *loginFlags) runOne(ctx context.Context, node string) error {
	if f.tty && !isTerminal(os.Stdin) {
		return misuse("-t needs a terminal on standard input", "drop -t, or log in with ssh -t")
	}
	f.ssh.Attended = hasTerminal() || os.Getenv("SSH_ASKPASS") != ""
	f.ssh.Warn = func(err error) { printWarning(os.Stderr, err) }
	job, err := f.job(remote.Command{Stdin: os.Stdin, Terminal: isTerminal(os.Stdin) && (f.tty || !f.hasCommand())})
	if err != nil {
		return err
	}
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

func (f *loginFlags) runMany(ctx context.Context, nodes []string) (err error) {
	plan := fleet.Plan{Nodes: nodes, Parallel: min(*f.parallel, len(nodes)), Timeout: f.timeout}
	// A node that dies must give up its place.
	f.ssh.AliveInterval = 15 * time.Second
	f.ssh.Warn = func(err error) { printWarning(plan.Progress.Above(os.Stderr), err) }
	var command remote.Command
	if len(nodes) == 1 {
		command.Stdin = os.Stdin
	}
	if plan.Job, err = f.job(command); err != nil {
		return err
	}
	if len(nodes) > askAbove && !f.yes {
		if err := f.confirm(nodes); err != nil {
			return err
		}
	}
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

// confirm asks at the terminal, since standard input may be a script's own.
func (f *loginFlags) confirm(nodes []string) error {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil || (!isTerminal(os.Stdin) && !isTerminal(os.Stderr)) {
		return misuse(fmt.Sprintf("this would run as root on %d hosts, and there is no terminal to ask at", len(nodes)), "pass --yes, or see them with --list")
	}
	defer tty.Close()
	fmt.Fprintf(tty, "Nodes:   %.300s\nCommand: %.300s\nRun it as root on these %d hosts? [y/N] ",
		slurm.FoldHosts(nodes), safe(cmp.Or(f.Command, shellwords.Join(f.Argv...))), len(nodes))
	answer, _ := bufio.NewReader(tty).ReadString('\n') // the end of input is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return hint.With(errors.New("nothing was run"), "answer y, or pass --yes")
	}
	return nil
}
