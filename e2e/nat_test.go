//go:build e2e

package e2e

import (
	"fmt"
	"net/netip"
)

// addNAT makes all but the laptop see the pod at a gateway's address, and reach it at neither.
func (c cluster) addNAT(pod node) (gateway netip.Addr) {
	c.t.Helper()
	gateway = c.NewAddress()
	check(c.t, c.InNetworkOf(c.t.Context(), pod.Node, "ip", "address", "add", gateway.String()+"/32", "dev", "eth0"))
	check(c.t, c.InNetworkOf(c.t.Context(), pod.Node, "nft", fmt.Sprintf(`table ip nat {
chain out { type nat hook postrouting priority 100; oif eth0 ip daddr != %[1]s snat to %[2]s; }
chain in { type filter hook input priority 0; iif eth0 ip saddr != %[1]s ct state new meta l4proto tcp reject with tcp reset; }
}`, c.laptop.Address, gateway)))
	return gateway
}

// forwardPorts makes that gateway pass connections on to the pod.
func (c cluster) forwardPorts(pod node) {
	c.t.Helper()
	check(c.t, c.InNetworkOf(c.t.Context(), pod.Node, "nft", "flush chain ip nat in"))
}
