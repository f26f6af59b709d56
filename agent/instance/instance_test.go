package instance

import (
	"os/exec"
	"slices"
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

func TestAListIsReadHoweverItWasSaved(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.StringMatching(`[a-z]{1,3}-[0-9]{1,2}`), 1, 5).Draw(t, "names")
		text := rapid.SampledFrom([]string{"", "\uFEFF", "# drained on Monday\n"}).Draw(t, "start")
		for _, name := range want {
			text += name + rapid.SampledFrom([]string{"\n", "\r\n", "\r", ",", "\u00A0", "\n\n\t", " # café, again\n"}).Draw(t, "end")
		}
		if got, err := parseList("f", []byte(text)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q gave %q, %v", text, got, err)
		}
	})
}

func FuzzList(f *testing.F) {
	f.Add([]byte("w[0-3,07] # why\r\nroot@x,y"))
	f.Fuzz(func(t *testing.T, text []byte) {
		names, _ := parseList("f", text[:min(len(text), 300)]) // so that no name passes its limit
		if again, err := parseList("f", []byte(strings.Join(names, "\n"))); err != nil || !slices.Equal(again, names) {
			t.Fatalf("%q reads back as %q, %v", names, again, err)
		}
	})
}
