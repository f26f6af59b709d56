package sackd

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/textfile"
)

// Socket and Cache are what a sackd or a slurmd offers to Slurm's commands.
const (
	Socket = socketPath
	Cache  = RunDir + "/" + cacheName
)

// Client returns one that asks as nobody, with k. local is the installed release, or 0.
func (k Key) Client(local slurmrpc.Version) slurmrpc.Client {
	host, _ := os.Hostname() // only for the other side's log
	return slurmrpc.Client{
		Version: min(cmp.Or(local, slurmrpc.V2411), slurmrpc.Newest), Key: k.signer,
		UID: nobody, GID: nobody, Host: host, Lifetime: slurmrpc.DefaultLifetime,
	}
}

// UsesTLS reports whether the controller is beyond the reach of this package's own messages.
func (o Options) UsesTLS() bool { return o.tls }

// Examination is what one round of the watch would learn.
type Examination struct {
	// Problem has the code OK when there is none.
	Problem
	// Served is the config, and nil if there was a problem.
	Served Conf
	// ClockAhead is how far the controller's clock is ahead, if Served is set.
	ClockAhead time.Duration
}

// Examine asks the controllers once. It subscribes to nothing and writes nothing.
func Examine(ctx context.Context, controllers []Address, key Key, local slurmrpc.Version) Examination {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	s := survey{client: key.Client(local), keys: []Key{key}, newest: key}
	for _, a := range controllers {
		s.controllers = append(s.controllers, controller{Address: a})
	}
	f := s.run(ctx)
	return Examination{cmp.Or(f.problem, Problem{Code: OK, Message: "the controller at " + f.controller.String() + " answers"}), f.files, f.clockAhead}
}

// Knock needs no key: it only tries whether one of the controllers takes a connection.
func Knock(ctx context.Context, controllers []Address) (first Problem) {
	for _, a := range controllers {
		conn, err := (&net.Dialer{Timeout: surveyTimeout}).DialContext(ctx, "tcp", a.String())
		if err == nil {
			_ = conn.Close()
			return Problem{Code: OK, Message: "the controller at " + a.String() + " takes connections"}
		}
		first = cmp.Or(first, describe(a, err))
	}
	return first
}

// LookUp returns the zero Problem for a controller's name that resolves.
func LookUp(ctx context.Context, host string) Problem {
	if _, err := net.DefaultResolver.LookupHost(ctx, host); err != nil {
		return describe(Address{Host: host}, err)
	}
	return Problem{}
}

// Conf is a slurm.conf and the files that go with it.
type Conf []slurmrpc.File

// ReadConf reads a slurm.conf and what it includes. It returns nil if it cannot.
func ReadConf(path string) (c Conf) {
	const maxFiles, maxSize = 64, 64 << 20
	for paths := []string{path}; len(paths) > 0 && len(c) < maxFiles; paths = paths[1:] {
		content, err := textfile.ReadFile(paths[0], maxSize)
		if err != nil {
			continue
		}
		c = append(c, slurmrpc.File{Name: filepath.Base(paths[0]), Exists: true, Content: content})
		for line := range strings.Lines(string(content)) {
			if f := strings.Fields(line); len(f) >= 2 && strings.EqualFold(f[0], "include") {
				if !filepath.IsAbs(f[1]) {
					f[1] = filepath.Join(filepath.Dir(path), f[1])
				}
				paths = append(paths, f[1])
			}
		}
	}
	return c
}

// Value returns a setting that has no spaces, or "".
func (c Conf) Value(name string) string { return confValue(c, name) }

// Lifetime is how long a credential lasts, and so the clock skew that the cluster bears.
func (c Conf) Lifetime() time.Duration { return credentialLifetime(c) }

// Controllers returns where Slurm's commands look for the controller, whatever sackd was told.
func (c Conf) Controllers() (all []Address) {
	first, _, _ := strings.Cut(c.Value("SlurmctldPort"), "-")
	port, _ := strconv.ParseUint(first, 10, 16) // it is seldom set
	for _, f := range c {
		for line := range strings.Lines(string(f.Content)) {
			for entry := range strings.SplitSeq(confValue(Conf{{Content: []byte(line)}}, "SlurmctldHost"), ",") {
				name, address, _ := strings.Cut(strings.TrimSuffix(entry, ")"), "(")
				if host := cmp.Or(address, name); host != "" && len(all) < maxControllers {
					all = append(all, Address{host, uint16(cmp.Or(port, defaultPort))})
				}
			}
		}
	}
	return all
}

// Stale names the files of a served config that the cache lacks or has otherwise.
func (c Conf) Stale() (names []string) {
	dir, err := os.OpenRoot(Cache)
	if err != nil {
		return nil
	}
	defer dir.Close()
	for _, f := range c {
		if !cached(dir, f) {
			names = append(names, f.Name)
		}
	}
	return names
}
