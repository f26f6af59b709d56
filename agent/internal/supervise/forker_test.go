package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
)

func TestAChildForksForTheDaemon(t *testing.T) {
	forker, socket, err := NewForker()
	if err != nil {
		t.Fatal(err)
	}
	server, err := reaper().StartAttached(Command{Argv: []string{os.Args[0], "serve-forks"}}, [3]*os.File{socket, os.Stdout, os.Stderr}, 0o077)
	if err = errors.Join(err, socket.Close()); err != nil {
		t.Fatal(err)
	}
	via := func() (*Forker, error) { return forker, nil }
	// Some of these end before the daemon has learnt their process id.
	for range 200 {
		output, err := reaper().Output(t.Context(), Command{Argv: []string{"/bin/sh", "-c", "echo $PPID $(umask) $X; exit 3"}, Env: []string{"X=\xff"}, Via: via})
		if output != fmt.Sprint(os.Getpid(), " 0077 \xff\n") || !strings.HasSuffix(fmt.Sprint(err), "status 3") {
			t.Fatalf("got %q, %v", output, err)
		}
	}
	if _, err := reaper().Output(t.Context(), Command{Argv: []string{"/none"}, Via: via}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	forker.Close()
	if exit := server.Wait(); exit.Code() != 0 {
		t.Errorf("the child %s", exit)
	}
}

func TestStatusDoesNotWaitForAFork(t *testing.T) {
	forking, release := make(chan struct{}), make(chan struct{})
	stuck := sync.OnceValues(func() (*Forker, error) {
		close(forking)
		<-release
		return nil, errors.New("the holder is gone")
	})
	s, err := reaper().Supervise(Spec{Name: "sshd", Command: Command{Argv: []string{"/bin/true"}, Via: stuck}}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	<-forking
	if got := s.Status(); got.State != Starting {
		t.Errorf("got %+v", got)
	}
	close(release)
	s.Stop(t.Context())
}
