package slurm

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestFoldHosts(t *testing.T) {
	for names, want := range map[string]string{
		"worker-2 worker-0 worker-1 worker-7 worker-1": "worker-[0-2,7]",
		"n9 n10 n11":          "n[9-11]",
		"g08 g09 g10 g1":      "g[1,08-10]",
		"login gpu-1 gpu- a1": "a1,gpu-,gpu-1,login",
		"r1n1 r1n2 r2n1":      "r1n[1-2],r2n1",
	} {
		if got := FoldHosts(strings.Fields(names)); got != want {
			t.Errorf("%s gave %s, want %s", names, got, want)
		}
	}
}

func TestAFoldedListExpandsToItsHosts(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.StringMatching(`(w-|r1n|x)[019]{0,3}`)).Draw(t, "names")
		got, err := ExpandHosts(FoldHosts(names))
		if slices.SortFunc(names, CompareHosts); err != nil || !slices.Equal(got, slices.Compact(names)) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
