package lifecycle_test

import (
	"syscall"
	"testing"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/lifecycle"
	"sagent/agent/internal/supervise"
)

func TestAChildIsRestartedAndReported(t *testing.T) {
	c := &lifecycle.Child{Deps: componenttest.Deps(), Spec: supervise.Spec{
		Name: "sleeper", Command: supervise.Command{Argv: []string{"/bin/sleep", "100"}}, StopSignal: syscall.SIGTERM,
	}}
	stop := componenttest.Start(t, c)
	first := componenttest.Await(t, c, `"name":"sleeper","state":"running"`)
	componenttest.Check(t, syscall.Kill(*first.Children[0].PID, syscall.SIGKILL))
	if s := componenttest.Await(t, c, `"restarts":1`); s.LastError.Message != "sleeper was killed by SIGKILL" {
		t.Errorf("got %+v", s.LastError)
	}
	componenttest.Check(t, stop())
	componenttest.Await(t, c, `"reasons":["sleeper is not serving"]`)
}
