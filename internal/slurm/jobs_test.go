package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const queue = "4+0 4 RUNNING 1000 100 2 alice\n4+1 5 RUNNING 1000 100 1 alice\n"

func TestParseJobs(t *testing.T) {
	parts := parseJobs(queue, "4")
	if len(parts) != 2 || parts[1].Leader != 4 || *parts[1].Part != 1 || parts[0].Nodes != 2 || parts[0].UID != 1000 {
		t.Errorf("got %+v", parts)
	}
	if parts := parseJobs(queue, "4+0"); len(parts) != 1 {
		t.Errorf("got %+v", parts)
	}
	if got, want := fmt.Sprint(parseJobs("7_2 9 RUNNING 5 6 1 bob\n", "7_2")), "[{7_2 9 <nil> RUNNING 5 6 bob 1}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParseJobs(f *testing.F) {
	f.Add(queue)
	f.Fuzz(func(t *testing.T, output string) {
		if jobs := parseJobs(output, "4"); len(jobs) > 1+strings.Count(output, "\n") {
			t.Fatalf("%q gave %+v", output, jobs)
		}
		if nodes, known, _ := parseJobNodes(output, "4"); !known && nodes != nil {
			t.Fatalf("%q gave %q", output, nodes)
		}
	})
}

func TestParseJobNodes(t *testing.T) {
	const parts = "4+0 RUNNING a[1-2]\n4+1 RUNNING b\n"
	for id, want := range map[string][]string{"4": {"a1", "a2", "b"}, "4+1": {"b"}, "4+2": nil} {
		if got, known, err := parseJobNodes(parts, id); err != nil || known != (want != nil) || !slices.Equal(got, want) {
			t.Errorf("%s gave %q, %t, %v", id, got, known, err)
		}
	}
}

func TestFinishedElementsOfAnArrayAreLeftOut(t *testing.T) {
	const finished = "4_0 COMPLETED a\n4_1 FAILED b\n"
	for output, want := range map[string][]string{
		finished: {"a", "b"}, finished + "4_2 RUNNING c\n": {"c"}, finished + "4_[2-9] PENDING \n": nil,
	} {
		if got, known, err := parseJobNodes(output, "4"); err != nil || !known || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %t, %v", output, got, known, err)
		}
	}
}
