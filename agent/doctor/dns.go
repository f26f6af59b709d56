package doctor

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
)

// role is why a name must resolve.
type role int

const (
	givenController role = iota
	configuredController
	worker
)

type lookup struct {
	name    string
	role    role
	problem status.Condition
}

type lookups []lookup

func checkDNS(n *node) Result {
	var all lookups
	add := func(name string, r role) {
		if _, err := netip.ParseAddr(name); err != nil && !slices.ContainsFunc(all, func(l lookup) bool { return l.name == name }) {
			all = append(all, lookup{name: name, role: r})
		}
	}
	for _, a := range n.given {
		add(a.Host, givenController)
	}
	for _, a := range slices.Concat(n.contact().Served.Controllers(), n.conf.Controllers()) {
		add(a.Host, configuredController)
	}
	// Without those names, sinfo would only wait.
	if r := all.resolve(n.ctx).judge(); r.State == Failed {
		return r
	}
	known := len(all)
	workers, _ := n.workers() // the srun check reports the error
	for _, w := range workers {
		add(w.Host, worker)
	}
	all[known:].resolve(n.ctx)
	return all.judge()
}

func (all lookups) resolve(ctx context.Context) lookups {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var each sync.WaitGroup
	for i := range all {
		each.Go(func() { all[i].problem = slurmauth.LookUp(ctx, all[i].name) })
	}
	each.Wait()
	return all
}

func (all lookups) judge() Result {
	var names []string
	for _, l := range all {
		switch p := l.problem; {
		case p.Code == "":
			names = append(names, l.name)
		case l.role == worker:
			return failed("the worker's name "+l.name+" does not resolve, so srun cannot reach it",
				"add the workers' headless Service to this pod's DNS search domains, or give the nodes a NodeAddr that resolves here")
		case l.role == configuredController && p.Code == status.NameNotFound:
			return failed("slurm.conf names the controller "+l.name+", which was not found",
				"Slurm's commands use that name, whatever --controller says: add it to DNS or hostAliases, or write SlurmctldHost=NAME(ADDRESS)")
		default:
			return failed(p.Message, p.Hint)
		}
	}
	if names == nil {
		return skipped("there is no name to look up")
	}
	return ok("found " + strings.Join(names, ", "))
}
