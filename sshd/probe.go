package sshd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Listeners returns the addresses in the output of `sshd -T`.
func Listeners(effectiveConfig string) (all []netip.AddrPort) {
	for line := range strings.Lines(effectiveConfig) {
		if f := strings.Fields(line); len(f) >= 2 && strings.EqualFold(f[0], "listenaddress") {
			if address, err := netip.ParseAddrPort(f[1]); err == nil {
				all = append(all, address)
			}
		}
	}
	return all
}

const rememberedProbes = 32

// Prober checks that sshd completes a key exchange. The zero value is ready.
//
// Each probe comes from a random loopback address. sshd's penalty for leaving
// without a login then never adds up and never falls on 127.0.0.1, whatever
// the config says, and the log lines about a probe can be told from all others.
type Prober struct {
	mu     sync.Mutex
	recent []string // how sshd's log names the latest probes
}

var errExchanged = errors.New("key exchange done")

// Probe succeeds if any of the listeners answers. It tries IPv4 first, since
// IPv6 has only one loopback address.
func (p *Prober) Probe(ctx context.Context, listeners []netip.AddrPort) error {
	ipv4First := func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() }
	var first error
	for _, target := range slices.SortedStableFunc(slices.Values(listeners), ipv4First) {
		err := p.exchange(ctx, target)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, errors.New("sshd has no listen address"))
}

func (p *Prober) exchange(ctx context.Context, target netip.AddrPort) error {
	var dialer net.Dialer
	loopback := netip.IPv6Loopback()
	if target.Addr().Is4() {
		loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		source := netip.AddrFrom4([4]byte{127, 128 + rand.N[byte](127), rand.N[byte](255), 1 + rand.N[byte](254)})
		dialer.LocalAddr = &net.TCPAddr{IP: source.AsSlice()}
		p.remember(" "+source.String()+" ", " "+source.String()+"/")
	}
	if target.Addr().IsUnspecified() {
		target = netip.AddrPortFrom(loopback, target.Port())
	}
	conn, err := dialer.DialContext(ctx, "tcp", target.String())
	if err != nil {
		return fmt.Errorf("sshd does not listen on %s", target)
	}
	defer conn.Close()
	if local, ok := conn.LocalAddr().(*net.TCPAddr); ok && !target.Addr().Is4() {
		p.remember(fmt.Sprintf(" %s port %d ", local.IP, local.Port))
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, _, _, err = ssh.NewClientConn(conn, target.String(), &ssh.ClientConfig{
		Config:        anyAlgorithm(),
		ClientVersion: "SSH-2.0-sagent_probe",
		// It is called once the server's signature has been checked.
		HostKeyCallback: func(string, net.Addr, ssh.PublicKey) error { return errExchanged },
	})
	if errors.Is(err, errExchanged) || lacksAlgorithm(err) {
		return nil
	}
	return fmt.Errorf("sshd on %s did not complete a key exchange: %w", target, err)
}

// anyAlgorithm suits a client that sends nothing worth protecting.
func anyAlgorithm() ssh.Config {
	good, weak := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	return ssh.Config{
		KeyExchanges: slices.Concat([]string{ssh.KeyExchangeCurve25519}, good.KeyExchanges, weak.KeyExchanges),
		Ciphers:      slices.Concat(good.Ciphers, weak.Ciphers),
		MACs:         slices.Concat(good.MACs, weak.MACs),
	}
}

// lacksAlgorithm is true when sshd offers only what this client lacks, such as
// sntrup761. It has then got as far as it can, and OpenSSH clients get in.
func lacksAlgorithm(err error) bool {
	_, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	return ok
}

func (p *Prober) remember(marks ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent = append(p.recent[max(0, len(p.recent)-2*rememberedProbes):], marks...)
}

// Caused reports whether a line of sshd's log is about a recent probe.
func (p *Prober) Caused(line string) bool {
	line += " "
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.recent, func(mark string) bool { return strings.Contains(line, mark) })
}
