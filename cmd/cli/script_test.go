package cli

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/sshd/keys"
)

func TestMain(m *testing.M) {
	run := func() { os.Exit(Main()) }
	names := map[string]func(){"sagent": run}
	for _, a := range aliases {
		names[a.name] = run
	}
	testscript.Main(m, names)
}

func TestScripts(t *testing.T) {
	pair, err := keys.Generate(keys.Ed25519, "a@laptop")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			// The ids that the test's own user can give files to.
			env.Setenv("UID", strconv.Itoa(cmp.Or(os.Getuid(), 4321)))
			env.Setenv("GID", strconv.Itoa(os.Getgid()))
			env.Setenv("KEY", pair.Public.String())
			return errors.Join(os.WriteFile(env.WorkDir+"/key.pub", []byte(pair.Public.String()+"\n"), 0o644),
				os.WriteFile(env.WorkDir+"/key", pair.Private, 0o600))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits N PROGRAM ARG... is exec with an exact status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

func TestOneSlipIsRecognised(t *testing.T) {
	names := []string{"controller", "slurm-key", "health-addr", "ready-when"}
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.SampledFrom(names).Draw(t, "name")
		at := rapid.IntRange(0, len(want)-2).Draw(t, "at")
		typed := rapid.SampledFrom([]string{
			want[:at] + want[at+1:], want[:at] + "x" + want[at:], want[:at] + want[at+1:at+2] + want[at:at+1] + want[at+2:],
		}).Draw(t, "typed")
		if got := closest(typed, names); got != want {
			t.Fatalf("%s was taken for %q", typed, got)
		}
	})
}
