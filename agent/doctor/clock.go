package doctor

import (
	"fmt"
	"time"

	"sagent/agent/status"
)

// maxSkew is more than rounding to seconds and a slow answer can explain.
const maxSkew = 10 * time.Second

type clockFacts struct {
	contact contact
	// ahead is the controller's lead, and lifetime that of a credential.
	ahead, lifetime time.Duration
	err             error
}

func checkClock(n *node) Result {
	c := n.contact()
	if c.Served != nil {
		return clockFacts{c, c.ClockAhead, c.Served.Lifetime(), nil}.judge()
	}
	theirs, err := afterContact(n, func() (time.Time, error) { return ask(n, n.slurm.Clock) })
	lifetime := n.conf.Lifetime()
	if n.munge && authOption(n.conf.Value("AuthInfo"), "ttl") == "" {
		lifetime = 5 * time.Minute // munged's own default
	}
	return clockFacts{c, time.Until(theirs), lifetime, err}.judge()
}

func (f clockFacts) judge() Result {
	const fix = "synchronise both machines' clocks with NTP"
	direction := "ahead of"
	if f.ahead < 0 {
		direction = "behind"
	}
	skew := fmt.Sprintf("the controller's clock is %s %s this node's", f.ahead.Abs().Round(time.Second), direction)
	switch {
	case f.contact.Code == status.ClockSkew:
		return f.contact.failure()
	case f.err != nil:
		return skippedFor(f.err.Error(), f.err)
	case f.ahead.Abs() > f.lifetime:
		return failed(skew+", so credentials arrive expired", fix)
	case f.ahead.Abs() > maxSkew:
		return warning(fmt.Sprintf("%s; from %s on, credentials fail", skew, f.lifetime), fix)
	}
	return ok("it agrees with the controller's")
}
