package doctor

import (
	"errors"
	"testing"
	"time"

	"sagent/agent/status"
)

func TestClock(t *testing.T) {
	ahead := func(d time.Duration) Result { return clockFacts{met(status.OK), d, time.Minute, nil}.judge() }
	expect(t, []expectation{
		{ahead(-time.Second), OK, "agrees"},
		{ahead(30 * time.Second), Warning, "30s ahead of"},
		{ahead(-2 * time.Minute), Failed, "2m0s behind"},
		{clockFacts{contact: met(status.ClockSkew), err: errors.New("no")}.judge(), Failed, "is clock-skew"},
		{clockFacts{ahead: time.Hour, err: errors.New("no sdiag")}.judge(), Skipped, "no sdiag"},
	})
}
