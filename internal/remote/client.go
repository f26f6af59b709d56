// Package remote runs a command over SSH, in-process, as the user's own ssh
// would. What it cannot do, it hands over to that program. It reads ssh's
// files, and may add to known_hosts.
package remote

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/user"
	"sync"
	"time"

	"sagent/internal/sshconfig"
)

// Options are the same for all of a client's connections.
type Options struct {
	// ConfigFile and ConfigLines are ssh's -F and -o.
	ConfigFile  string
	ConfigLines []string
	// ConnectTimeout wins over the config's. It covers the login too.
	ConnectTimeout time.Duration
	// Attended is true when ssh may ask a person for a passphrase or about a host key.
	Attended bool
	// AliveInterval is for hosts whose config sets no ServerAliveInterval.
	AliveInterval time.Duration
	// Address returns another address for a host whose name does not resolve, or "".
	Address func(ctx context.Context, host string) string
	Warn    func(error)
}

// DefaultConnectTimeout applies where neither Options nor the config has one.
const DefaultConnectTimeout = 15 * time.Second

// Client is safe for use by many goroutines. It reads each file once.
type Client struct {
	Options
	config     *sshconfig.Config
	resolver   *net.Resolver
	knownHosts once[*knownHosts]
	keyFiles   once[keyFile]
	agents     once[agentKeys]
	locations  once[location]
	accepted   map[string]bool // targets whose first host key the user has agreed to

	adding sync.Mutex // to known_hosts
	warned bool       // that adding fails
}

// ThisUser is whom ssh would take the caller for.
func ThisUser() sshconfig.Local {
	local := sshconfig.Local{User: os.Getenv("USER"), Home: os.Getenv("HOME"), UID: os.Getuid(), SystemDir: "/etc/ssh", Env: os.Environ()}
	// A static binary does not find a directory's users, but their login has set the variables.
	if u, err := user.Current(); err == nil {
		local.User, local.Home = u.Username, u.HomeDir
	}
	return local
}

// New reads the config, and connects to nothing.
func New(local sshconfig.Local, o Options) (*Client, error) {
	config, err := sshconfig.Load(local, o.ConfigFile, o.ConfigLines)
	return &Client{Options: o, config: config, resolver: net.DefaultResolver, accepted: map[string]bool{}}, err
}

// Command is a line for the remote user's shell, and its streams.
type Command struct {
	Line string
	// Mark, if set, is what Line prints first. Output before it is dropped, or goes to Stderr if it never comes.
	Mark string
	// Stdin is nil for none. If it fails, the connection is closed, so that the command sees no end of its input.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, takes the place of Stdin, and the command gets one like it.
	Terminal *os.File
	// Started, if set, is called when the connection stands, or when ssh takes over.
	Started func()
}

// forSSH is a reason to hand a connection over. Nothing has run yet.
type forSSH struct{ error }

// Run returns the command's exit status. The end of ctx closes the connection.
// target is [USER@]HOST.
func (c *Client) Run(ctx context.Context, target string, cmd Command) (int, error) {
	if cmd.Mark != "" {
		stdout := &afterMark{to: cmd.Stdout, mark: []byte(cmd.Mark)}
		cmd.Stdout = stdout
		defer func() {
			if len(stdout.held) > 0 {
				_, _ = cmd.Stderr.Write(stdout.held) // the status tells of the failure too
			}
		}()
	}
	host := c.config.For(target)
	if cmd.Started == nil {
		cmd.Started = func() {}
	}
	if c.accepted[target] {
		host.Strictness = sshconfig.AcceptNew
	}
	locate := func() location { return c.locate(ctx, target, host) }
	conn, err := c.connect(ctx, host, locate)
	if reason, ok := errors.AsType[forSSH](err); ok && ctx.Err() == nil {
		return c.handOver(ctx, target, host, locate, cmd, reason)
	} else if err != nil {
		return 0, err
	}
	defer conn.Close()
	return c.session(ctx, conn, host, cmd)
}

// once holds a value for each name, made on first use.
type once[T any] struct {
	mu     sync.Mutex
	values map[string]func() T
}

func (o *once[T]) get(name string, create func(string) T) T {
	o.mu.Lock()
	value := o.values[name]
	if value == nil {
		if o.values == nil {
			o.values = map[string]func() T{}
		}
		value = sync.OnceValue(func() T { return create(name) })
		o.values[name] = value
	}
	o.mu.Unlock()
	return value()
}
