package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/internal/slurmrpc"
	"sagent/internal/slurm"
)

// sampleWorkers returns the first, the middle and the last of those that are up.
func (n *node) sampleWorkers() ([]slurm.Slurmd, error) {
	all, err := afterContact(n, func() ([]slurm.Slurmd, error) { return ask(n, n.slurm.Slurmds) })
	if len(all) > 3 {
		all = []slurm.Slurmd{all[0], all[len(all)/2], all[len(all)-1]}
	}
	return all, err
}

// callback is one worker's attempt to connect to this node, as it would to an srun.
type callback struct {
	worker slurm.Slurmd
	origin slurmrpc.Origin
	// askErr is from reaching the worker, and listenErr from opening a port here.
	askErr, listenErr error
	// port is where it was asked to connect, and 0 if it was not asked.
	port    uint16
	arrived bool
}

type srunFacts struct {
	callbacks []callback
	ports     portRange
}

func checkSrun(n *node) Result {
	r := n.callbacks()
	if !n.RunJob || r.State == Failed || !n.contact().answers() {
		return r
	}
	return n.job().judge(n.munge)
}

func (n *node) tryCallbacks() Result {
	workers, err := n.workers()
	settings, settingsErr := afterContact(n, n.settings)
	key, keyErr := n.key()
	version, _ := n.version() // scontrol has just worked
	switch err = cmp.Or(err, settingsErr); {
	case err != nil:
		return skippedFor(err.Error(), err)
	case workers == nil:
		return skipped("no worker is up")
	case !n.munge && keyErr != nil:
		return unchecked("asking a worker takes the key", asRoot+"; or "+withJob)
	case n.munge || n.sackd.UsesTLS() || n.rotating():
		return unchecked("a worker cannot be asked under MUNGE or TLS, or while the key changes", withJob)
	}
	f := srunFacts{make([]callback, len(workers)), parsePorts(settings.SrunPortRange)}
	var each sync.WaitGroup
	for i, w := range workers {
		each.Go(func() {
			f.callbacks[i] = tryCallback(n.ctx, key.Client(version), w, f.ports, mayRelay(settings) && readsAddressToken(w.Version))
		})
	}
	each.Wait()
	return f.judge()
}

// mayRelay holds where slurmrpc's Relay is known to be harmless.
func mayRelay(s slurm.Settings) bool {
	version, known := slurmrpc.ParseVersion("slurm " + s.Version)
	return known && version <= slurmrpc.Newest && isSlurmPlugin(s.CredType) && !mentions(s.TopologyParam, "RouteTree")
}

// readsAddressToken is false for a slurmd from before the token's "netcred" claim. One
// of those drops the message, and is left with a thread that waits for ever.
func readsAddressToken(slurmd string) bool {
	var year, month, patch int
	_, err := fmt.Sscanf(slurmd, "%2d.%2d.%d", &year, &month, &patch)
	return err == nil && slices.Compare([]int{year, month, patch}, []int{23, 11, 8}) >= 0 && [3]int{year, month, patch} != [3]int{24, 5, 0}
}

func tryCallback(ctx context.Context, client slurmrpc.Client, w slurm.Slurmd, ports portRange, relay bool) callback {
	c := callback{worker: w}
	client.Address = slurmauth.Address{Host: w.Host, Port: w.Port}.String()
	asking, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	if c.origin, c.askErr = client.Origin(asking); c.askErr != nil || !relay {
		return c
	}
	l, err := ports.listen()
	if c.listenErr = err; err != nil {
		return c
	}
	defer l.Close()
	c.port = netip.MustParseAddrPort(l.Addr().String()).Port()
	waiting, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	c.arrived = client.Relay(waiting, w.Node, netip.AddrPortFrom(c.origin.Seen, c.port), l) == nil
	return c
}

func (f srunFacts) judge() Result {
	var good []string
	var other Result
	for _, c := range f.callbacks {
		switch r := c.judge(f.ports); r.State {
		case OK:
			good = append(good, c.worker.Node)
		case Failed:
			return r
		default:
			other = r
		}
	}
	return cmp.Or(other, ok(strings.Join(good, ", ")+" can connect back to this node"))
}

func (c callback) judge(ports portRange) Result {
	name, translated := c.worker.Node, c.origin.Own != c.origin.Seen
	nat := fmt.Sprintf("this node is behind NAT: it is %s, but %s sees it as %s, and Slurm calls srun back at the address that it sees", c.origin.Own, name, c.origin.Seen)
	natFix := "use hostNetwork, or make pod addresses routable from the workers without masquerading, or forward " + ports.String() +
		" to this pod and set SAGENT_SRUN_HOST to the gateway; sbatch needs no way back, and works meanwhile"
	switch {
	case errors.As(c.askErr, new(*net.DNSError)):
		return skippedFor("the name of "+name+" does not resolve", errNoContact)
	case errors.As(c.askErr, new(slurmrpc.ReturnCode)), errors.Is(c.askErr, slurmrpc.ErrNoAnswer), errors.As(c.askErr, new(slurmrpc.VersionError)):
		return warning(name+" takes connections, but does not answer this node", "check that it has the same key and time, and a Slurm no older than this one; its log says which differs")
	case c.askErr != nil:
		return failed(fmt.Sprintf("srun cannot reach %s: %v", name, c.askErr), fmt.Sprintf("let this node reach the workers on TCP port %d, and check that slurmd runs there", c.worker.Port))
	case c.listenErr != nil:
		return failed("srun finds no port to listen on: "+c.listenErr.Error(), "widen SrunPortRange: each srun takes about 4 ports")
	case c.arrived:
		return ok("")
	case c.port == 0 && translated:
		return warning(nat, natFix)
	case c.port == 0:
		return unchecked("there is no NAT, but in this cluster a worker cannot safely be asked to connect", withJob)
	case translated:
		return failed(nat+", where nothing leads here", natFix)
	}
	return failed(fmt.Sprintf("%s cannot connect back to %s, so srun hangs", name, netip.AddrPortFrom(c.origin.Seen, c.port)),
		"let the workers and the controller reach this pod on "+ports.String()+", in its network policy and in any firewall")
}

func (t testJob) judge(munge bool) Result {
	switch err := t.err; {
	case errors.Is(err, slurm.ErrUnknownUser):
		return t.unknownUser(munge)
	case errors.Is(err, errNoPlugin), isUnknownKey(err):
		return Result{State: Skipped, Message: err.Error(), blocked: true}
	case errors.Is(err, slurm.ErrNoRoom):
		return unchecked(err.Error(), "try again when a node of the default partition is free")
	case errors.Is(err, slurm.ErrRefused):
		return unchecked(err.Error(), "run this as a user who can run `srun true` without more flags, or name one with --user")
	case err != nil:
		return failed("a job did not run: "+err.Error(), "let the workers and the controller reach this pod on srun's ports (SrunPortRange, or all of TCP), with no NAT between them")
	}
	return ok("a job ran, and its output came back")
}
