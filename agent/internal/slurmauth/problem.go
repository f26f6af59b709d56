package slurmauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"sagent/agent/internal/slurmrpc"
	"sagent/agent/status"
)

func answering(a Address) status.Condition {
	return status.Condition{Code: status.OK, Message: "the controller at " + a.String() + " answers"}
}

var errStandby = errors.New("standby")

// describe puts a failed request into words.
func describe(a Address, err error) status.Condition {
	at := "the controller at " + a.String()
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return describeDNS(a.Host, dns)
	}
	if e, ok := errors.AsType[slurmrpc.VersionError](err); ok {
		return versionProblem(a, e.Asked, 0)
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return status.Refused.With(at+" refused the connection",
			"check that slurmctld runs there and that this is its SlurmctldPort")
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return status.TimedOut.With(at+" timed out",
			"check that a firewall or network policy lets this pod reach that port, and that slurmctld is not stuck")
	case errors.Is(err, slurmrpc.ErrAuthentication):
		return status.KeyRejected.With(at+" rejected the key",
			"the key must equal the controller's byte for byte: a stray final newline or a second base64 encoding "+
				"is the usual cause; the controller also needs AuthType=auth/slurm")
	case errors.Is(err, slurmrpc.ErrNotConfigless):
		return status.NotConfigless.With(at+" does not serve its config",
			"add enable_configless to its SlurmctldParameters")
	case errors.Is(err, errStandby):
		return status.Standby.With(at+" is not in charge: it is starting, or a backup on standby",
			"name the primary and its backup: --controller PRIMARY,BACKUP")
	case errors.Is(err, slurmrpc.ErrNoAnswer):
		return status.NoAnswer.With(at+" took the connection but sent no Slurm reply",
			"check that this is slurmctld's port and that no proxy stands in for a controller that is down; "+
				"before Slurm 24.11, a wrong key has this effect too")
	}
	if code, ok := errors.AsType[slurmrpc.ReturnCode](err); ok {
		return status.NoAnswer.With(at+" answered with "+code.Error(), "see the controller's log")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return status.Unreachable.With(fmt.Sprintf("%s is unreachable: %v", at, err),
		"check the address, and that this pod has a route to it")
}

func describeDNS(host string, err *net.DNSError) status.Condition {
	if err.IsNotFound {
		return status.NameNotFound.With("the controller's name "+host+" was not found",
			"check its spelling and namespace; a pod name such as slurm-controller-0.slurm-controller.slurm "+
				"needs a headless Service (clusterIP: None)")
	}
	cause := "failed"
	if err.IsTimeout {
		cause = "timed out"
	}
	server := ""
	if address, parseErr := netip.ParseAddrPort(err.Server); parseErr == nil {
		server = " at the name server " + address.Addr().String()
	}
	return status.DNSFailed.With("the lookup of the controller's name "+host+" "+cause+server,
		"check the cluster's DNS, and that a network policy allows port 53")
}

// versionProblem takes 0 for a controller whose release is not known.
func versionProblem(a Address, local, remote slurmrpc.Version) status.Condition {
	theirs := "cannot talk to it"
	if remote != 0 {
		theirs = "runs " + remote.String()
	}
	return status.VersionMismatch.With(
		fmt.Sprintf("version mismatch: Slurm here is %s, and the controller at %s %s", local, a, theirs),
		"use an image with the controller's Slurm release or one of the three before it, and 23.11 at least")
}

// clockProblem takes how far the controller's clock is ahead of this one.
func clockProblem(a Address, ahead time.Duration) status.Condition {
	direction := "ahead of"
	if ahead < 0 {
		direction = "behind"
	}
	return status.ClockSkew.With(
		fmt.Sprintf("clock skew: the controller at %s is %s %s this node, so credentials arrive expired",
			a, ahead.Abs().Round(time.Second), direction),
		"synchronise both machines' clocks with NTP")
}

func uidProblem(remote slurmUser, local User) status.Condition {
	if remote.name != local.Name && local.UID != 0 {
		return status.UIDMismatch.With(
			fmt.Sprintf("the controller's Slurm user is %s, but sackd runs as %s", remote.name, local.Name),
			"pass --slurm-user "+remote.name+", and --slurm-uid with that user's uid on the controller")
	}
	return status.UIDMismatch.With(
		fmt.Sprintf("the controller's Slurm user has uid %d, but the one here has uid %d, "+
			"so sackd and srun reject the controller's messages", remote.uid, local.UID),
		fmt.Sprintf("pass --slurm-uid %d", remote.uid))
}
