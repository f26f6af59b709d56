package slurm

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestExpandHosts(t *testing.T) {
	for list, want := range map[string]string{
		"worker-[0-2],gpu-[09-10]": "worker-0 worker-1 worker-2 gpu-09 gpu-10",
		"r[1-2]n[3,5]":             "r1n3 r1n5 r2n3 r2n5",
		"n[8-010]-ib":              "n8-ib n9-ib n10-ib",
		",a,,b\r\nc\tn[1, 2]\n,":   "a b c n1 n2",
		"n[9223372036854775807]":   "n9223372036854775807",
		",":                        "",
	} {
		if got, err := ExpandHosts(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, %v", list, got, err)
		}
	}
	for list, want := range map[string]string{
		"n[3-1]": "3-1 runs backwards", "n[1-2": "not closed", "n1]": "has no [", "n[]": "no number", "n[1-]": "no number",
		"n[a-c]": "no number", "n[1-2-3]": "no number", "n[[1]]": "no number", "n[+1]": "no number", strings.Repeat("[0]", 400): "too long",
	} {
		if _, err := ExpandHosts(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", list, err)
		}
	}
}

func TestTheHostLimit(t *testing.T) {
	if names, err := ExpandHosts("n[1-100000]"); len(names) != HostLimit {
		t.Errorf("got %d names, %v", len(names), err)
	}
	const most = "[0-9223372036854775807]"
	for _, list := range []string{"n[0-100000]", "n[1-100000],m", "a[1-400]b[1-400]", most + most, "n[0-9223372036854775807,0-9223372036854775807]"} {
		if _, err := ExpandHosts(list); !errors.Is(err, ErrTooManyHosts) {
			t.Errorf("%s gave %v", list, err)
		}
	}
}

func TestExpandUndoesFold(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.StringMatching(`(w-|r1n|u@x)[019]{0,3}`)).Draw(t, "names")
		got, err := ExpandHosts(FoldHosts(names))
		if slices.SortFunc(names, CompareHosts); err != nil || !slices.Equal(got, slices.Compact(names)) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzExpandHosts(f *testing.F) {
	f.Add("a[1-3,07]b[2]-ib,c d")
	f.Fuzz(func(t *testing.T, list string) {
		names, _ := ExpandHosts(list)
		if len(names) > HostLimit || slices.ContainsFunc(names, func(name string) bool { return name == "" || strings.ContainsAny(name, "[], ") }) {
			t.Fatalf("%q gave %.20q", list, names)
		}
	})
}
