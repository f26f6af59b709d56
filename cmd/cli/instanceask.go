package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"sagent/internal/english"
	"sagent/internal/hint"
	"sagent/internal/remote"
	"sagent/internal/shellwords"
	"sagent/internal/slurm"
)

// askAbove is the most nodes that get a command without a question.
const askAbove = 16

// ask puts the questions that come before a run on many nodes. It asks at the
// terminal, since standard input may be a script's own.
func (f *loginFlags) ask(ctx context.Context, client *remote.Client, nodes []string) error {
	mustConfirm := len(nodes) > askAbove && !f.yes
	tty := openTerminal()
	if tty == nil {
		if mustConfirm {
			return misuse(fmt.Sprintf("this would run as root on %d hosts, and there is no terminal to ask at", len(nodes)), "pass --yes, or see them with --list")
		}
		return nil
	}
	defer tty.Close()
	if mustConfirm && !agrees(tty, fmt.Sprintf("Nodes:   %.300s\nCommand: %.300s\nRun it as root on these %d hosts?",
		slurm.FoldHosts(nodes), safe(cmp.Or(f.Command, shellwords.Join(f.Argv...))), len(nodes))) {
		return hint.With(errors.New("nothing was run"), "answer y, or pass --yes")
	}
	unknown := client.NewHosts(ctx, nodes, *f.parallel)
	if len(unknown) > 0 && !agrees(tty, fmt.Sprintf("No host key is known for %s: %s\nTrust the key that each shows now, and remember it?",
		english.Count(len(unknown), "node"), slurm.FoldHosts(unknown))) {
		return hint.With(errors.New("nothing was run"), "answer y, or leave those nodes out with -x, or add their keys to known_hosts (in the chart, workerSsh.knownHosts)")
	}
	client.AcceptNew(unknown)
	return nil
}

// openTerminal returns nil where nobody would see a question.
func openTerminal() *os.File {
	if !isTerminal(os.Stdin) && !isTerminal(os.Stderr) {
		return nil
	}
	tty, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	return tty
}

func agrees(tty *os.File, question string) bool {
	fmt.Fprint(tty, question, " [y/N] ")
	answer, _ := bufio.NewReader(tty).ReadString('\n') // the end of input is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
