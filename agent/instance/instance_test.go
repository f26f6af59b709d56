package instance

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

// A real shell stands where the worker's login shell does, with sh made to print its last arguments.
func TestTheWorkersShellOnlyUnquotes(t *testing.T) {
	text := rapid.StringMatching("[a #~'\"$`\\\\;&|<>(){}*?!\n\tü-]{1,12}")
	proptest.Check(t, func(t *rapid.T) {
		command, argv := text.Draw(t, "command"), rapid.SliceOfN(text, 1, 3).Draw(t, "argv")
		args := SSHArgs("worker-0", command)
		for line, want := range map[string]string{
			args[len(args)-1]:          "command|" + command + "|",
			Request{Argv: argv}.Line(): "argv|" + strings.Join(argv, "|") + "|",
		} {
			got, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", `sh() { shift 6; printf '%s|' "$@"; }; `+strings.TrimPrefix(line, "exec ")).Output()
			if err != nil || string(got) != want {
				t.Fatalf("%q arrived as %q, %v", want, got, err)
			}
		}
	})
}

// Within quotes, csh and fish give these a meaning.
func TestTheScriptsSuitEveryLoginShell(t *testing.T) {
	for _, script := range []string{oneLine(routeScript), oneLine(chainScript)} {
		if at := strings.IndexAny(script, "\n!\\'"); at >= 0 {
			t.Errorf("a script has %q", script[at:])
		}
	}
}

func TestCheckWorker(t *testing.T) {
	for name := range strings.FieldsSeq("worker-0 gpu_1.slurm.svc 10.0.0.1 root@worker-0") {
		if err := CheckWorker(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"-oProxyCommand=x", "a b", "a;b", "w[0-1]", "a,b", "a\n", "", "u@-oX=y", "u@", "a/b", "wörker"} {
		if CheckWorker(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}
