package slurmrpc

import (
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"syscall"
	"time"
)

// Client asks one controller. It holds no connection, so copies are cheap.
type Client struct {
	Address  string // HOST:PORT
	Version  Version
	Key      Key
	UID, GID uint32
	Host     string // the short host name, under which the controller lists a sackd
	Lifetime time.Duration
}

// Role is a controller's answer to whether it is in charge.
type Role struct {
	// InChargeSince is when it last started, took over or was reconfigured, in
	// its own Unix time, and 0 for a backup that stands by.
	InChargeSince int64
	// Peer is the IP address and port that answered.
	Peer string
}

// Role is the cheapest question: the controller answers it without taking a lock.
func (c Client) Role(ctx context.Context) (Role, error) {
	reply, peer, err := c.call(ctx, requestControlStatus, nil, responseControlStatus)
	if err != nil {
		return Role{}, err
	}
	reply.uint16() // its place among the backups
	return Role{reply.time(), peer}, reply.err
}

// Clock returns the controller's time.
func (c Client) Clock(ctx context.Context) (time.Time, error) {
	const get = 1
	reply, _, err := c.call(ctx, requestStats, be.AppendUint16(nil, get), responseStats)
	if err != nil {
		return time.Time{}, err
	}
	if c.Version < V2511 {
		reply.uint32() // a constant that later releases dropped
	}
	return time.Unix(reply.time(), 0), reply.err
}

// File is one of the config files that a controller serves.
type File struct {
	Name       string
	Exists     bool
	Executable bool
	Content    []byte
}

// Subscription asks the controller to push later configs to this host's sackd.
type Subscription struct {
	Port uint16 // 0 is SlurmdPort
}

// Config fetches the clients' config files.
func (c Client) Config(ctx context.Context, subscribe *Subscription) ([]File, error) {
	const asSackd = 2
	var flags uint32
	var port uint16
	if subscribe != nil {
		flags, port = asSackd, subscribe.Port
	}
	body := be.AppendUint32(nil, flags)
	if c.Version >= V2505 {
		body = be.AppendUint16(body, port)
	}
	reply, _, err := c.call(ctx, requestConfig, body, responseConfig)
	if err != nil {
		return nil, err
	}
	return decodeFiles(reply)
}

func decodeFiles(d *decoder) ([]File, error) {
	var files []File
	for n := d.uint32(); n > 0 && d.err == nil; n-- {
		f := File{Exists: d.bool(), Executable: d.bool(), Name: string(d.text()), Content: d.text()}
		if !filepath.IsLocal(f.Name) {
			return nil, ErrNoAnswer
		}
		files = append(files, f)
	}
	if d.err != nil {
		return nil, d.err
	}
	return files, nil
}

func (c Client) call(ctx context.Context, kind messageType, body []byte, want messageType) (reply *decoder, peer string, err error) {
	frame, peer, err := exchange(ctx, "tcp", c.Address, encodeRequest(c.Version, kind, c.token(kind, body), body))
	if err == nil {
		reply, err = decodeReply(frame, c.Version, want)
	}
	return reply, peer, err
}

// SackToken asks the sackd behind socket for a credential, as every Slurm
// command does. The answer shows that it serves, and which key it holds.
func SackToken(ctx context.Context, socket string, v Version) (string, error) {
	const create, size = 64001, 16
	request := be.AppendUint16(nil, v.wire())
	for _, field := range []uint32{size, create, 0 /* reader: root */, 0 /* no payload */} {
		request = be.AppendUint32(request, field)
	}
	frame, _, err := exchange(ctx, "unix", socket, request)
	if err != nil {
		return "", err
	}
	if len(frame) < 2 {
		return "", ErrNoAnswer
	}
	return string(frame[:len(frame)-1]), nil
}

func exchange(ctx context.Context, network, address string, request []byte) (frame []byte, peer string, err error) {
	// With the shared resolver, a request would wait on a lookup from before the name server came back.
	dialer := net.Dialer{KeepAlive: -1, Resolver: &net.Resolver{}}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err = conn.Write(request); err == nil {
		frame, err = readFrame(conn)
	}
	for _, closed := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, closed) {
			return nil, "", ErrNoAnswer
		}
	}
	return frame, conn.RemoteAddr().String(), err
}
