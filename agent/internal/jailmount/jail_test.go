package jailmount

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/slurmuser"
	"sagent/agent/internal/supervise"
	"sagent/agent/status"
)

// A real holder needs the right to mount, so the end-to-end tests have it. These are its messages.
func TestTheStatusFollowsTheHolder(t *testing.T) {
	j := New(componenttest.Deps(), Config{Settings: Settings{Dir: "/mnt/jail"}}, slurmuser.Settings{}, true)
	h := &holderProcess{Process: &supervise.Process{PID: 7}, mounted: make(chan struct{}), ready: make(chan struct{}), ended: make(chan struct{})}
	reports, output, err := os.Pipe()
	componenttest.Check(t, err)
	defer output.Close()
	go j.listen(h, reports)
	send := func(m holderMessage) { componenttest.Check(t, json.NewEncoder(output).Encode(m)) }
	if err := j.Probe(t.Context()); !strings.Contains(fmt.Sprint(err), "waiting for the jail at /mnt/jail") {
		t.Errorf("got %v", err)
	}
	send(holderMessage{Phase: mounting})
	componenttest.Await(t, j, `"state":"preparing"`)
	if _, err := j.Inside(supervise.Command{}).Via(); err == nil {
		t.Error("a command may start in a jail that is not ready")
	}

	missing := jailfs.State{Mount: jailfs.Mount{Target: "/tmp"}, Fault: status.Condition{Message: "no room"}}
	send(holderMessage{Phase: serving, Report: &holderReport{Dir: "/volume", Mounts: []jailfs.State{missing}, SlurmUID: 401}})
	componenttest.Check(t, h.await(t.Context(), h.ready))
	j.holder, j.state, j.waitsFor = h, "ready", ""
	componenttest.Await(t, j, `"reasons":["no room"]`)
	if argv := j.Inside(supervise.Command{Argv: []string{"ls"}}).Argv; j.Probe(t.Context()) != nil || j.SlurmUID() != 401 || !slices.Equal(argv[3:], []string{EnterHelper, "/volume", "ls"}) {
		t.Errorf("got %q", argv)
	}
	j.heard = time.Now().Add(-2 * silenceLimit)
	componenttest.Await(t, j, "the jail's volume does not answer")
}

func TestWithoutAJailNothingChanges(t *testing.T) {
	var j *Jail
	if c := j.InSSHDRoot(supervise.Command{Argv: []string{"ls"}}); c.Via != nil || len(c.Argv) != 1 || j.Root() != "/" || j.SlurmUID() != -1 || j.ForSSHD("/a") != "/a" {
		t.Errorf("got %+v", c)
	}
}
