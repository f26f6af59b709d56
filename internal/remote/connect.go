package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"sagent/internal/hint"
	"sagent/internal/sshconfig"
)

func (c *Client) connectTimeout(host sshconfig.Host) time.Duration {
	return cmp.Or(c.ConnectTimeout, host.ConnectTimeout, DefaultConnectTimeout)
}

func (c *Client) canPrompt(host sshconfig.Host) bool { return c.Attended && !host.BatchMode }

// connect settles all that it can before it dials, since sshd penalises an
// address whose connections end without a login.
func (c *Client) connect(ctx context.Context, host sshconfig.Host, locate func() location) (*ssh.Client, error) {
	if host.Lacking != "" {
		return nil, forSSH{fmt.Errorf("the ssh config has %s", host.Lacking)}
	}
	if host.GSSAPI && c.hasKerberosTicket() {
		return nil, forSSH{errors.New("the ssh config asks for GSSAPI")}
	}
	algorithms, err := algorithmsFor(host)
	if err != nil {
		return nil, err
	}
	at := locate()
	if at.err != nil {
		return nil, at.err
	}
	trust, err := c.trustFor(host, at.fallback)
	if err != nil {
		return nil, err
	}
	login := c.loginFor(host)
	if len(login.signers) == 0 {
		return nil, login.noKey()
	}

	limit := c.connectTimeout(host)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, hint.With(fmt.Errorf("no SSH login within %s", limit),
		"check the node's state with sinfo, or raise --connect-timeout"))
	defer cancel()
	socket, err := dial(ctx, host, at.addresses)
	if err != nil {
		return nil, err
	}
	client, err := handshake(ctx, socket, &ssh.ClientConfig{
		Config: algorithms, User: host.User, ClientVersion: "SSH-2.0-sagent",
		AuthCallback: login.next, HostKeyCallback: trust.check, HostKeyAlgorithms: trust.algorithms(),
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.As(err, new(*ssh.AlgorithmNegotiationError)):
		return nil, forSSH{errors.New("the server has no algorithm in common with the built-in client")}
	case err != nil && trust.refusal != nil:
		return nil, trust.refusal
	case err != nil && login.tried:
		return nil, login.refused()
	case err != nil:
		return nil, hint.With(fmt.Errorf("the SSH handshake failed: %w", cause(err)), "see sshd's log on the node; MaxStartups and PerSourcePenalties end connections so")
	}
	return client, nil
}

// handshake returns at ctx's end even while an agent keeps it waiting for a signature.
func handshake(ctx context.Context, socket net.Conn, config *ssh.ClientConfig) (*ssh.Client, error) {
	var client *ssh.Client
	done := make(chan error, 1)
	go func() {
		conn, channels, requests, err := ssh.NewClientConn(socket, socket.RemoteAddr().String(), config)
		if err == nil {
			client = ssh.NewClient(conn, channels, requests)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return client, err
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), socket.Close())
	}
}

// cause drops the addresses from a network error, so that nodes which fail alike read alike.
func cause(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number
	}
	return cmp.Or(errors.Unwrap(err), err)
}

func (c *Client) hasKerberosTicket() bool {
	_, err := os.Stat("/tmp/krb5cc_" + strconv.Itoa(c.config.UID))
	return err == nil || c.config.Getenv("KRB5CCNAME") != ""
}

// dial gives each address its share of the time.
func dial(ctx context.Context, host sshconfig.Host, addresses []net.IP) (socket net.Conn, err error) {
	for i, address := range addresses {
		var dialer net.Dialer
		if deadline, _ := ctx.Deadline(); i+1 < len(addresses) {
			dialer.Timeout = time.Until(deadline) / time.Duration(len(addresses)-i)
		}
		if socket, err = dialer.DialContext(ctx, host.Network, net.JoinHostPort(address.String(), strconv.Itoa(host.Port))); err == nil {
			return socket, nil
		}
	}
	if deadline, _ := ctx.Deadline(); ctx.Err() != nil || !time.Now().Before(deadline) {
		<-ctx.Done() // the socket's own deadline can come a moment sooner
		return nil, context.Cause(ctx)
	}
	return nil, hint.With(fmt.Errorf("cannot connect to port %d: %w", host.Port, cause(err)), "check that the worker pod and its sshd are running")
}
