package slurmrpc

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	// requestJobID asks a slurmd which job a process is in. For one that does not
	// exist, it logs nothing and sends a return code, whose header has the caller's address.
	requestJobID messageType = 2013
	noProcess                = math.MaxInt32
	noSuchJob    ReturnCode  = 2017

	flagNoCredential = 1 << 6
	flagAddresses    = 1 << 7

	familyIPv4, familyIPv6 = 2, 10
	// headerSize is that of a header's first fields: version, flags, type and the body's length.
	headerSize = 10
)

// Origin is the source address of a connection to a worker, at its two ends.
type Origin struct{ Own, Seen netip.Addr }

// Origin asks the slurmd at Address where this host's connections come from.
// That is the address at which it would call an srun back.
func (c Client) Origin(ctx context.Context) (o Origin, err error) {
	body := be.AppendUint32(nil, noProcess)
	frame, peer, err := exchange(ctx, "tcp", c.Address, encodeRequest(c.Version, requestJobID, c.token(requestJobID, body), body))
	if err != nil {
		return o, err
	}
	reply, err := decodeReply(frame, c.Version, responseReturnCode)
	if err != nil {
		return o, err
	} else if code := ReturnCode(reply.uint32()); code != noSuchJob {
		return o, code
	}
	if o.Seen, err = decodeOrigin(frame); err != nil {
		return o, err
	}
	// Connecting a UDP socket sends nothing, and picks the same source.
	route, err := net.Dial("udp", peer)
	if err != nil {
		return o, err
	}
	defer route.Close()
	own, err := netip.ParseAddrPort(route.LocalAddr().String())
	o.Own = own.Addr().WithZone("")
	return o, err
}

func decodeOrigin(frame []byte) (netip.Addr, error) {
	d := &decoder{rest: frame}
	d.take(headerSize)
	forwards, results := d.uint16(), d.uint16()
	var raw []byte
	switch d.uint16() {
	case familyIPv4:
		raw = slices.Clone(d.take(4))
		slices.Reverse(raw) // Slurm swaps what is already in network order
	case familyIPv6:
		raw = d.take(d.uint32())
	}
	address, ok := netip.AddrFromSlice(raw)
	if !ok || d.err != nil || forwards != 0 || results != 0 {
		return netip.Addr{}, ErrNoAnswer
	}
	return address.Unmap(), nil
}

// Relay has the slurmd of node pass a question on to the address at, as it does
// for any message to many nodes, and waits for that on l. No job is involved.
//
// The cluster must have cred/slurm and no RouteTree, under which a slurmd can
// die of a list of nodes. Call Origin first: a slurmd that refuses the key
// here is left with a thread that waits for ever.
func (c Client) Relay(ctx context.Context, node string, at netip.AddrPort, l net.Listener) error {
	body := be.AppendUint32(nil, noProcess)
	token := c.token(requestJobID, body)
	request := withForward(encodeRequest(c.Version, requestJobID, token, body), c.Version, node, c.addressToken(node, at))
	arrived := make(chan struct{})
	go c.receive(ctx, l, token, arrived)
	_, _, err := exchange(ctx, "tcp", c.Address, request)
	select {
	case <-arrived:
		return nil
	default:
		return errors.Join(errors.New("the worker did not connect"), err)
	}
}

// receive answers the relayed question, which spares the worker's log an error. It ends when l is closed.
func (c Client) receive(ctx context.Context, l net.Listener, token string, arrived chan<- struct{}) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
		frame, _ := readFrame(conn) // a connection from anything else is ignored
		ours := bytes.Contains(frame, []byte(token))
		if ours {
			close(arrived)
			_, _ = conn.Write(encodeSuccess(c.Version))
		}
		stop()
		if _ = conn.Close(); ours {
			return
		}
	}
}

func encodeSuccess(v Version) []byte {
	const rest = 6 + 4 // no forwarding, no results, no origin; the code
	b := be.AppendUint32(nil, headerSize+rest)
	for _, field := range []uint16{v.wire(), flagNoCredential, uint16(responseReturnCode)} {
		b = be.AppendUint16(b, field)
	}
	return append(be.AppendUint32(b, 4), make([]byte, rest)...)
}

// withForward gives a request one node to be forwarded to. Its address is in addressToken.
func withForward(request []byte, v Version, node, addressToken string) []byte {
	const flagsAt, forwardAt, timeout = 4 + 2, 4 + headerSize, 2000 // milliseconds
	b := be.AppendUint16(slices.Clone(request[:forwardAt]), 1)
	b = be.AppendUint32(appendString(b, node), timeout)
	b = appendString(be.AppendUint16(b, 1 /* the tree's width */), addressToken)
	if v >= V2411 {
		b = be.AppendUint16(b, 1) // the tree's depth
	}
	b = append(b, request[forwardAt+2:]...)
	be.PutUint16(b[flagsAt:], flagAddresses)
	be.PutUint32(b, uint32(len(b)-4))
	return b
}

// addressToken says where a node is. A slurmd uses it for the one message, and does not keep it.
func (c Client) addressToken(node string, at netip.AddrPort) string {
	type address struct {
		Name string     `json:"name"`
		IP   netip.Addr `json:"ip"`
		Port uint16     `json:"port"`
	}
	var claims struct {
		tokenClaims
		Net struct {
			Addresses []address `json:"addrs"`
		} `json:"netcred"`
	}
	claims.tokenClaims = c.claims("net", c.Lifetime+DefaultLifetime) // it outlasts Origin's
	claims.Net.Addresses = []address{{node, at.Addr(), at.Port()}}
	return encodeJWT(c.Key, claims)
}
