package agent

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// maxHTTPClients keeps callers from using up the descriptors that restarts need.
const maxHTTPClients = 256

// clients makes room for a new connection by closing an old one. If the new one had to wait, idle
// ones could fail the kubelet's probes. Those that have asked nothing cannot push out one that has.
type clients struct {
	mu sync.Mutex
	// Both have the oldest first.
	silent, served []net.Conn
}

func (c *clients) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	is := func(other net.Conn) bool { return other == conn }
	c.silent, c.served = slices.DeleteFunc(c.silent, is), slices.DeleteFunc(c.served, is)
	switch state {
	case http.StateActive:
		c.served = append(c.served, conn)
	case http.StateNew:
		c.silent = append(c.silent, conn)
	}
	for _, list := range []*[]net.Conn{&c.silent, &c.served} {
		if len(*list) > maxHTTPClients/2 {
			_ = (*list)[0].Close()
			*list = (*list)[1:]
		}
	}
}
