package agent

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersAtOnceShareOneScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recent[int]
		scans := 0
		scan := func() int { time.Sleep(time.Second); scans++; return scans }
		r.get(scan)
		var callers sync.WaitGroup
		for range 64 {
			callers.Go(func() { r.get(scan) })
		}
		callers.Wait()
		time.Sleep(recentShare * time.Second)
		if got := r.get(scan); got != 2 {
			t.Errorf("got scan %d, want the second", got)
		}
	})
}

func TestIdleConnectionsStarveNoProbe(t *testing.T) {
	server, open := httptest.NewUnstartedServer(http.NotFoundHandler()), new(clients)
	server.Config.ConnState = open.track
	server.Start()
	defer server.Close()
	for range 2 * maxHTTPClients {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	probe := http.Client{Timeout: time.Minute}
	answer, err := probe.Get(fmt.Sprint(server.URL, "/livez"))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	open.mu.Lock()
	defer open.mu.Unlock()
	if len(open.silent) > maxHTTPClients {
		t.Errorf("%d connections are held", len(open.silent))
	}
}
