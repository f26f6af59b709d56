package doctor

import (
	"strings"
	"testing"
)

func TestMemory(t *testing.T) {
	if r := judgeMemory(false); r.State != OK {
		t.Errorf("got %+v", r)
	}
	if r := judgeMemory(true); r.State != Warning || !strings.Contains(*r.Fix, "singleProcessOOMKill") {
		t.Errorf("got %+v", r)
	}
}
