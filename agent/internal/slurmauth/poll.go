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

// controller is an Address and, when that is known, the peer behind it.
type controller struct {
	Address
	peer string
}

// diagnosis is what diagnose made of a symptom.
type diagnosis struct {
	symptom, cause status.Condition
	at             time.Time
}

// pollResult is what a poll learnt.
type pollResult struct {
	number    int
	problem   status.Condition // when set, nothing below but diagnosis is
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

func (s poll) run(ctx context.Context) pollResult {
	f := pollResult{number: s.number}
	a := s.findInCharge(ctx)
	f.controller = controller{s.controllers[a.index].Address, a.role.Peer}
	f.accepted, f.inChargeSince = a.key, a.role.InChargeSince
	err := a.err
	if err == nil && f.inChargeSince != s.syncedTo {
		err = s.fetch(ctx, &f)
	}
	switch {
	case err == nil:
	case errors.Is(err, slurmrpc.ErrRateLimited):
		// The credential passed before the limiter saw it, so all is well.
		f.inChargeSince = s.syncedTo
	default:
		f.problem = describe(f.controller.Address, err)
		if c := f.problem.Code; c == status.KeyRejected || c == status.NoAnswer || c == status.VersionMismatch {
			if f.diagnosis = s.diagnosed; f.diagnosis.symptom != f.problem {
				f.diagnosis = diagnosis{f.problem, diagnose(ctx, s.client, f.controller.Address, s.newest, f.problem), time.Now()}
			}
			f.problem = f.diagnosis.cause
		}
	}
	return f
}

// findInCharge asks all controllers at once, so that a dead primary does not
// delay its backup. Failing that, it returns the most telling refusal.
func (s poll) findInCharge(ctx context.Context) answer {
	answers := make(chan answer, len(s.controllers))
	for i := range s.controllers {
		go func() { answers <- s.ask(ctx, i) }()
	}
	all := make([]answer, len(s.controllers))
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

func (s poll) ask(ctx context.Context, index int) answer {
	a := answer{index: index}
	for _, a.key = range s.keys {
		a.role, a.err = s.to(s.controllers[index], a.key).Role(ctx)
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

func (s poll) fetch(ctx context.Context, f *pollResult) (err error) {
	client := s.to(f.controller, f.accepted)
	if f.files, err = client.Config(ctx, s.subscribe); err != nil {
		return err
	}
	f.fetched = true
	// The config is worth having even without the time.
	if clock, err := client.Clock(ctx); err == nil {
		f.clockAhead = time.Until(clock)
	}
	return nil
}

func (s poll) to(c controller, key Key) slurmrpc.Client {
	client := s.client
	client.Address, client.Key = cmp.Or(c.peer, c.String()), key.signer
	return client
}
