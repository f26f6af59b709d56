package summary

import (
	"regexp"
	"slices"
	"strconv"
	"sync"

	"sagent/taskinfo/internal/binding"
)

// advice is a finding without whom it concerns.
type advice struct{ code, severity, message, fix string }

func adviceOf(f binding.Finding) advice { return advice{f.Code, f.Severity, f.Message, f.Fix} }

// cause is what the pieces of advice have in common that differ only in their numbers and quoted values.
type cause struct{ code, severity, message string }

// classified is advice with its cause, and the numbers in its fix.
type classified struct {
	advice
	cause cause
	asks  []int
}

// These are compiled late, since a task prolog would wait for them.
var (
	values  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(\\.|[^"\\])*"|[0-9][0-9.]*( [A-Za-z]+)?`) })
	numbers = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]{1,9}`) })
)

// adviceCache keeps one copy of what many ranks are told.
type adviceCache map[advice]*classified

func (known adviceCache) intern(v advice) *classified {
	if known[v] == nil {
		if len(known) >= mostInterned {
			clear(known)
		}
		j := &classified{advice: v, cause: cause{v.code, v.severity, values().ReplaceAllString(v.message, "")}}
		for _, digits := range numbers().FindAllString(v.fix, -1) {
			n, _ := strconv.Atoi(digits)
			j.asks = append(j.asks, n)
		}
		known[v] = j
	}
	return known[v]
}

// causes makes one finding of each cause in a step.
type causes struct {
	tally[cause]
	// shown is the advice whose fix asks for the least, and so suits all. varied says that there are others.
	shown  map[cause]*classified
	varied map[cause]bool
}

func newCauses() *causes { return &causes{shown: map[cause]*classified{}, varied: map[cause]bool{}} }

func (c *causes) add(j *classified, node string, ranks ...int) {
	c.at(j.cause).add(node, ranks...)
	shown := c.shown[j.cause]
	if shown != nil && shown.message != j.message {
		c.varied[j.cause] = true
	}
	if shown == nil || slices.Compare(j.asks, shown.asks) < 0 {
		c.shown[j.cause] = j
	}
}

func (c *causes) finding(of cause) binding.Finding {
	v := c.shown[of].advice
	if c.varied[of] {
		v.message += " That is one example; the numbers differ among these ranks."
	}
	return binding.Finding{Code: v.code, Severity: v.severity, Message: v.message, Fix: v.fix, Ranks: c.of[of].sortedRanks()}
}
