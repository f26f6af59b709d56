package doctor

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os/exec"
	"strings"
)

type accountingFacts struct {
	// host and port are where this node's commands look for slurmdbd.
	host, port string
	err        error // from sacct
}

func checkAccounting(n *node) Result {
	if !mentions(n.conf.Value("AccountingStorageType"), "slurmdbd") {
		return skipped("slurm.conf names no slurmdbd")
	}
	// What keeps scontrol from working, such as a silent sackd, keeps sacct too.
	if _, err := afterContact(n, n.settings); err != nil {
		return skippedFor(err.Error(), err)
	}
	f := accountingFacts{host: cmp.Or(n.conf.Value("AccountingStorageHost"), "localhost"), port: cmp.Or(n.conf.Value("AccountingStoragePort"), "6819")}
	_, f.err = ask(n, func(ctx context.Context) (bool, error) { return true, n.slurm.TryAccounting(ctx) })
	return f.judge()
}

func (f accountingFacts) judge() Result {
	address, _ := netip.ParseAddr(f.host) // a name is no loopback address
	at := net.JoinHostPort(f.host, f.port)
	switch {
	case f.err == nil:
		return ok("sacct gets an answer from " + at)
	case errors.Is(f.err, exec.ErrNotFound):
		return skipped("sacct is not installed")
	case address.IsLoopback() || strings.HasPrefix(strings.ToLower(f.host)+".", "localhost."):
		return failed("AccountingStorageHost is "+f.host+", so sacct looks for slurmdbd on this node, and fails",
			"in the controller's slurm.conf, set AccountingStorageHost to a name of slurmdbd's host that resolves here, and run `scontrol reconfigure`")
	}
	return failed("with slurmdbd at "+at+", "+f.err.Error(),
		"check that slurmdbd runs, that its name resolves here, and that this node may reach its TCP port "+f.port)
}
