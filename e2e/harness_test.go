//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sagent/e2e/lab"
)

var (
	theLab   *lab.Lab
	clusters atomic.Int32
)

func clusterPrefix() string { return "test" + theLab.Checkout() + "n" }

func TestMain(m *testing.M) {
	ctx := context.Background()
	var err error
	if theLab, err = lab.New(os.Stdout); err == nil {
		err = theLab.SetUp(ctx)
	}
	if err == nil {
		err = theLab.RemoveClusters(ctx, clusterPrefix()) // of a run that was cut off
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	m.Run()
}

// cluster is a lab cluster that belongs to one test, and fails it on any error.
type cluster struct {
	*lab.Cluster
	t      testing.TB
	laptop node
}

type node struct {
	*lab.Node
	t testing.TB
}

func newCluster(tb testing.TB) cluster {
	tb.Helper()
	return newClusterFor(tb, lab.ShortLife)
}

func newClusterFor(tb testing.TB, life time.Duration) cluster {
	tb.Helper()
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	c, err := theLab.NewCluster(tb.Context(), fmt.Sprint(clusterPrefix(), clusters.Add(1)), life)
	tb.Cleanup(func() {
		ctx := context.Background()
		for _, n := range c.Nodes() {
			if tb.Failed() && n.Name != "laptop" && !strings.HasPrefix(n.Name, "host-") {
				log := n.Log(ctx) + n.Run(ctx, "tail", "-n", "25", "/var/log/slurmctld.log").Stdout
				tb.Logf("log of %s:\n%s", n.Name, log[max(0, len(log)-6000):])
			}
		}
		check(tb, c.Remove(ctx))
	})
	check(tb, err)
	return cluster{c, tb, node{c.Laptop, tb}}
}

// sharingAccounts is for tests in which a login pod's users must exist on the workers too, as to SSH there.
func (c cluster) sharingAccounts() cluster {
	c.SharedAccounts = true
	return c
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (c cluster) adopt(n *lab.Node, err error) node {
	c.t.Helper()
	check(c.t, err)
	return node{n, c.t}
}

func (c cluster) controller() node { return c.adopt(c.StartController(c.t.Context())) }

// idleController is a controller's machine without a slurmctld.
func (c cluster) idleController(name string) node {
	return c.adopt(c.AddController(c.t.Context(), name))
}

func (c cluster) start(l lab.Login) node { return c.adopt(c.StartLogin(c.t.Context(), l)) }

func (c cluster) login(args ...string) node { return c.start(lab.Login{Args: args}) }

// script writes a program, and returns the flags that mount it.
func (c cluster) script(at, text string) []string {
	path := c.file(strings.ReplaceAll(at, "/", "-"), "#!/bin/sh\nset -eu\n"+text+"\n")
	check(c.t, os.Chmod(path, 0o755))
	return []string{"--volume", path + ":" + at + ":ro"}
}

func (c cluster) demo(login node) {
	c.t.Helper()
	var shown strings.Builder
	if err := c.Demo(c.t.Context(), login.Node, &shown); err != nil {
		c.t.Fatalf("%v\n%s", err, &shown)
	}
}

// working starts a controller, and a login pod on which all works and alice exists.
func (c cluster) working() (controller, login node) {
	c.t.Helper()
	controller, login = c.controller(), c.login()
	login.awaitSlurm()
	login.addAlice()
	return controller, login
}

func (c cluster) workers(login node) []node {
	c.t.Helper()
	workers, err := c.StartWorkers(c.t.Context())
	check(c.t, err)
	login.await(lab.WorkersIdle)
	return []node{{workers[0], c.t}, {workers[1], c.t}}
}

func (c cluster) setSecret(key []byte) {
	c.t.Helper()
	check(c.t, lab.ProjectPrivate(c.Path("secret"), "slurm.key", key))
}

// file writes a file that lab nodes see in /cluster, and returns its path here.
func (c cluster) file(name, content string) string {
	c.t.Helper()
	check(c.t, os.MkdirAll(filepath.Dir(c.Path(name)), 0o755))
	check(c.t, os.WriteFile(c.Path(name), []byte(content), 0o644))
	return c.Path(name)
}

// sh runs a script that must succeed, and returns its output.
func (n node) sh(script string) string {
	n.t.Helper()
	r := n.Shell(n.t.Context(), script)
	if err := r.Err(); err != nil {
		n.t.Fatalf("on %s, `%s`: %v", n.Name, script, err)
	}
	return strings.TrimSpace(r.Stdout)
}

// prints checks a script's whole output.
func (n node) prints(script, want string) {
	n.t.Helper()
	if got := n.sh(script); got != want {
		n.t.Errorf("on %s, `%s` printed\n%s\nwant\n%s", n.Name, script, got, want)
	}
}

// fails checks a script's status, and what its standard error has.
func (n node) fails(script string, status int, wants ...string) {
	n.t.Helper()
	r := n.Shell(n.t.Context(), script)
	if r.Status != status {
		n.t.Errorf("on %s, `%s` exited %d, want %d\n%s%s", n.Name, script, r.Status, status, r.Stdout, r.Stderr)
	}
	contains(n.t, r.Stderr, wants...)
}

func (n node) await(condition string) {
	n.t.Helper()
	check(n.t, n.Await(n.t.Context(), condition))
}

// awaitStatus waits until `sagent status --json` has this text.
func (n node) awaitStatus(text string) {
	n.t.Helper()
	n.await("s=$(sagent status --json); echo $s; [[ $s == *" + quote(text) + "* ]]")
}

// awaitController waits for a state of the controller, and returns the message and the hint.
func (n node) awaitController(state string) string {
	n.t.Helper()
	n.awaitStatus(`],"state":"` + state + `"`)
	c := n.status().Controller
	return c.Message + "\n" + c.Hint
}

func (n node) awaitSlurm() {
	n.t.Helper()
	n.awaitController("ok")
	n.awaitStatus(`"state":"ready"`)
	n.await("sinfo")
}

func (n node) addAlice() {
	n.t.Helper()
	n.sh("createuser alice --ssh-key-file /shared/laptop.pub")
}

// addAdmin makes alice with sudo.
func (n node) addAdmin() {
	n.t.Helper()
	n.sh("createuser alice --with-sudo --ssh-key-file /shared/laptop.pub")
}

func (n node) log() string { return n.Log(n.t.Context()) }

// loggedOnce checks that the daemon has said something, and only once.
func (n node) loggedOnce(text string) {
	n.t.Helper()
	if count := strings.Count(n.log(), text); count != 1 {
		n.t.Errorf("the log has %q %d times, want once", text, count)
	}
}

func (n node) signal(name string) {
	n.t.Helper()
	check(n.t, n.Signal(n.t.Context(), name))
}

func (n node) exits(want int) {
	n.t.Helper()
	got, err := n.Wait(n.t.Context())
	check(n.t, err)
	if got != want {
		n.t.Errorf("%s exited %d, want %d", n.Name, got, want)
	}
}

// sackdPID prints the process that the daemon takes for sackd.
const sackdPID = `sagent status | awk '$1 == "sackd" { print $4 }'`

// processes counts by name, zombies too.
func processes(name string) string {
	return "{ grep -lx " + name + " /proc/[0-9]*/comm 2>/dev/null || true; } | wc -l"
}

type child struct {
	Name, State string
	PID         int
	Restarts    int
}

type status struct {
	State      string
	Ready      bool
	Children   []child
	Controller struct{ State, Message, Hint string }
	Key        struct{ Waiting bool }
	LastError  struct{ Message string } `json:"last_error"`
}

func (n node) status() (s status) {
	n.t.Helper()
	check(n.t, json.Unmarshal([]byte(n.sh("sagent status --json")), &s))
	return s
}

func (n node) child(name string) child {
	n.t.Helper()
	for _, c := range n.status().Children {
		if c.Name == name {
			return c
		}
	}
	n.t.Fatalf("the status has no child %s", name)
	return child{}
}

func (n node) neverRestarted(name string) {
	n.t.Helper()
	if got := n.child(name).Restarts; got != 0 {
		n.t.Errorf("%s was restarted %d times", name, got)
	}
}

// session is an SSH connection from the laptop that stays open.
type session struct {
	t   testing.TB
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// connect runs command, which must echo lines as cat does, as alice on the login pod.
func (c cluster) connect(command string) session {
	c.t.Helper()
	return c.connectTo("alice@login", command)
}

func (c cluster) connectTo(destination, command string) session {
	c.t.Helper()
	cmd := c.Laptop.Command(c.t.Context(), "ssh", destination, command)
	in, err := cmd.StdinPipe()
	check(c.t, err)
	out, err := cmd.StdoutPipe()
	check(c.t, err)
	check(c.t, cmd.Start())
	c.t.Cleanup(func() { _ = in.Close(); _ = cmd.Wait() })
	s := session{c.t, cmd, in, bufio.NewReader(out)}
	s.isAlive()
	return s
}

func (s session) isAlive() {
	s.t.Helper()
	_, err := io.WriteString(s.in, "ping\n")
	check(s.t, err)
	if line, err := s.out.ReadString('\n'); line != "ping\n" {
		s.t.Fatalf("the session is lost: read %q, %v", line, err)
	}
}

func (s session) endsWell() {
	s.t.Helper()
	check(s.t, s.in.Close())
	check(s.t, s.cmd.Wait())
}

func contains(tb testing.TB, text string, wants ...string) {
	tb.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			tb.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

func lacks(tb testing.TB, text string, unwanted ...string) {
	tb.Helper()
	for _, s := range unwanted {
		if strings.Contains(text, s) {
			tb.Errorf("unexpected %q in:\n%s", s, text)
		}
	}
}

func inOrder(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			tb.Errorf("%q is missing or out of order in:\n%s", part, text)
			return
		}
	}
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
