package slurmauth

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sagent/agent/internal/slurmrpc"
	"sagent/agent/status"
)

// poll is one round of questions to the controllers. It works on copies, so
// that it can run beside the watch loop and beside a slower earlier round.
type poll struct {
	number      int
	controllers []controller
	client      slurmrpc.Client
	keys        []Key // in the order to try them; never empty
	newest      Key
	// syncedTo is the InChargeSince whose config is known. With 0 it is fetched anyway.
	syncedTo  int64
	subscribe *slurmrpc.Subscription
	// diagnosed is an earlier diagnosis that still holds, if any.
	diagnosed diagnosis
}

// controller is an Address and, when that is known, the IP address and port that it resolved to.
type controller struct {
	Address
	peer string
}

// unresolved returns controllers whose names will be looked up again.
func unresolved(addresses []Address) (all []controller) {
	for _, a := range addresses {
		all = append(all, controller{Address: a})
	}
	return all
}

// diagnosis is what diagnose made of a symptom.
type diagnosis struct {
	symptom, cause status.Condition
	at             time.Time
}

// pollResult is what a poll learnt.
type pollResult struct {
	number    int
	problem   status.Condition // when set, ignore the fields after diagnosis
	diagnosis diagnosis

	controller    controller
	accepted      Key
	inChargeSince int64
	fetched       bool
	files         Conf
	clockAhead    time.Duration
}

// answer is one controller's reply to "are you in charge?".
type answer struct {
	index int
	key   Key
	role  slurmrpc.Role
	err   error
}

func (p poll) run(ctx context.Context) pollResult {
	result := pollResult{number: p.number}
	a := p.findInCharge(ctx)
	result.controller = controller{p.controllers[a.index].Address, a.role.Peer}
	result.accepted, result.inChargeSince = a.key, a.role.InChargeSince
	err := a.err
	if err == nil && result.inChargeSince != p.syncedTo {
		err = p.fetch(ctx, &result)
	}
	switch {
	case err == nil:
	case errors.Is(err, slurmrpc.ErrRateLimited):
		// The credential passed before the limiter saw it, so all is well.
		result.inChargeSince = p.syncedTo
	default:
		result.problem = describe(result.controller.Address, err)
		if c := result.problem.Code; c == status.KeyRejected || c == status.NoAnswer || c == status.VersionMismatch {
			if result.diagnosis = p.diagnosed; result.diagnosis.symptom != result.problem {
				result.diagnosis = diagnosis{result.problem, diagnose(ctx, p.client, result.controller.Address, p.newest, result.problem), time.Now()}
			}
			result.problem = result.diagnosis.cause
		}
	}
	return result
}

// findInCharge asks all controllers at once, so that a dead primary does not
// delay its backup. Failing that, it returns the most informative refusal.
func (p poll) findInCharge(ctx context.Context) answer {
	answers := make(chan answer, len(p.controllers))
	for i := range p.controllers {
		go func() { answers <- p.ask(ctx, i) }()
	}
	all := make([]answer, len(p.controllers))
	for range all {
		a := <-answers
		if a.err == nil || errors.Is(a.err, slurmrpc.ErrRateLimited) {
			return a
		}
		all[a.index] = a
	}
	for _, a := range all {
		if errors.Is(a.err, slurmrpc.ErrAuthentication) {
			return a
		}
	}
	return all[0]
}

func (p poll) ask(ctx context.Context, index int) answer {
	a := answer{index: index}
	for _, a.key = range p.keys {
		a.role, a.err = p.to(p.controllers[index], a.key).Role(ctx)
		// Before Slurm 24.11, a controller closes the connection on a wrong key.
		if !errors.Is(a.err, slurmrpc.ErrAuthentication) && !errors.Is(a.err, slurmrpc.ErrNoAnswer) {
			break
		}
	}
	if a.err == nil && a.role.InChargeSince == 0 {
		a.err = errStandby
	}
	return a
}

func (p poll) fetch(ctx context.Context, result *pollResult) (err error) {
	client := p.to(result.controller, result.accepted)
	if result.files, err = client.Config(ctx, p.subscribe); err != nil {
		return err
	}
	result.fetched = true
	// The config is worth having even without the time.
	if clock, err := client.Clock(ctx); err == nil {
		result.clockAhead = time.Until(clock)
	}
	return nil
}

func (p poll) to(c controller, key Key) slurmrpc.Client {
	client := p.client
	client.Address, client.Key = cmp.Or(c.peer, c.String()), key.signer
	return client
}
