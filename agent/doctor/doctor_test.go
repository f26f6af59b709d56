package doctor

import (
	"context"
	"strings"
	"testing"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
)

// expectation is a row of a check's table: what it made of some facts, and what it should have.
type expectation struct {
	got   Result
	state State
	// text is in the message or the fix.
	text string
}

func expect(t *testing.T, table []expectation) {
	t.Helper()
	for i, v := range table {
		fix := ""
		if v.got.Fix != nil {
			fix = *v.got.Fix
		}
		if v.got.State != v.state || !strings.Contains(v.got.Message+"\n"+fix, v.text) || fix == "" && (v.state == Failed || v.state == Warning) {
			t.Errorf("row %d: got %s %q with the fix %q; want %s with %q", i, v.got.State, v.got.Message, fix, v.state, v.text)
		}
	}
}

func met(code status.Code) contact {
	return contact{Examination: slurmauth.Examination{Condition: status.Condition{Code: code, Message: "is " + string(code), Hint: "fix it"}}}
}

func TestAHungCheckFailsAlone(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	hang := make(chan Result)
	defer close(hang)
	n := &node{discover: func() {}}
	quick := check{"quick", func(*node) Result { return warning("odd", "fix it") }}
	if r := runAll(ctx, n, []check{quick}); r.State != Warning || r.Checks[0].Name != "quick" {
		t.Errorf("got %+v", r)
	}
	r := runAll(ctx, n, []check{{"hung", func(*node) Result { giveUp(); return <-hang }}})
	expect(t, []expectation{{r.Checks[0], r.State, "did not finish"}, {r.Checks[0], Failed, "hangs"}})
}

func TestAVolumeThatHangsFromTheStartFailsTheChecks(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	n := &node{discover: func() { giveUp(); <-t.Context().Done() }}
	r := runAll(ctx, n, []check{{"any", func(*node) Result { return ok("") }}})
	expect(t, []expectation{{r.Checks[0], Failed, "did not finish"}})
}
