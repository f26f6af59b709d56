package health

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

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
