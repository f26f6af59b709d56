package instance

import (
	_ "embed"
	"slices"
	"strings"

	"sagent/internal/shellwords"
)

var (
	//go:embed route.sh
	routeScript string
	//go:embed chain.sh
	chainScript string
)

// oneLine drops comments and newlines, which a login shell such as tcsh refuses within quotes.
func oneLine(script string) string {
	var lines []string
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
}

// Line returns the command line that carries out r when a worker's sshd runs it.
func (r Request) Line() string {
	what := []string{"shell"}
	if len(r.Argv) > 0 {
		what = append([]string{"argv"}, r.Argv...)
	} else if r.Command != "" {
		what = []string{"command", r.Command}
	}
	// The worker's login shell reads this once, so each word is quoted for it.
	return shellwords.Join(slices.Concat([]string{"exec", "sh", "-c", oneLine(routeScript), "sh", oneLine(chainScript), r.From, r.HostProc}, what)...)
}

// SSHArgs returns the arguments for ssh that run command through the host's
// shell, or open a login shell there if command is "".
func SSHArgs(worker, command string) []string {
	args := []string{"--", worker, Request{Command: command}.Line()}
	if command == "" {
		return append([]string{"-t"}, args...)
	}
	return args
}
