package doctor

import (
	"math"
	"testing"
)

func TestMemlock(t *testing.T) {
	low := func(propagate, except string) Result { return memlockFacts{8 << 20, false, propagate, except}.judge() }
	expect(t, []expectation{
		{low("", ""), Warning, "only 8192 KiB"},
		{low("ALL", ""), Warning, "add MEMLOCK to PropagateResourceLimitsExcept"},
		{low("NONE", "CORE"), Warning, "add MEMLOCK"},
		{low("CORE,RLIMIT_MEMLOCK", ""), Warning, "take MEMLOCK out"},
		{low("NONE", ""), OK, "the workers' limit"},
		{low("CORE", ""), OK, "the workers' limit"},
		{low("ALL", "CORE,MEMLOCK"), OK, "the workers' limit"},
		{low("", "ALL"), OK, "the workers' limit"},
		{memlockFacts{limit: math.MaxUint64}.judge(), OK, "enough"},
		{memlockFacts{assumed: true}.judge(), Skipped, "in a session"},
	})
}
