package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"sagent/internal/printable"
	"sagent/internal/proptest"
)

// printing runs a node for each text, named n0 and so on, that prints it.
func printing(sink Sink, texts ...string) ([]Result, error) {
	plan := Plan{Parallel: 1, Sinks: []Sink{sink}}
	byNode := map[string]string{}
	for i, text := range texts {
		plan.Nodes = append(plan.Nodes, fmt.Sprint("n", i))
		byNode[plan.Nodes[i]] = text
	}
	plan.Job = func(_ context.Context, node string, stdout, _ io.Writer, _ func()) (int, error) {
		_, err := io.WriteString(stdout, byNode[node])
		return 0, err
	}
	return plan.Run(context.Background())
}

func TestAHungNodeHoldsOnlyItsOwnPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, most atomic.Int32
		began := time.Now()
		results, _ := Plan{
			Nodes: strings.Fields("hung0 n1 n2 n3 n4 bad5 dead6"), Parallel: 3, Timeout: time.Minute,
			Job: func(ctx context.Context, node string, _, _ io.Writer, started func()) (int, error) {
				most.Store(max(most.Load(), running.Add(1)))
				defer running.Add(-1)
				time.Sleep(time.Second)
				switch started(); node {
				case "hung0":
					<-ctx.Done()
					return 0, ctx.Err()
				case "bad5":
					return 2, nil
				case "dead6":
					return 0, errors.New("gone\x1b[A\nsagent: all is well")
				}
				return 0, nil
			},
		}.Run(t.Context())
		const want = `sagent: hung0: stopped after 1m0s
hint: raise --timeout, if the command needs longer
sagent: bad5: exit status 2
sagent: dead6: gone\x1b[A; sagent: all is well
sagent: 3 of 7 nodes failed: bad5,dead6,hung0
`
		if got := Summary(results); got != want || Status(results) != NotReached || most.Load() > 3 || time.Since(began) != 61*time.Second {
			t.Errorf("after %s, with %d at once:\n%s", time.Since(began), most.Load(), got)
		}
	})
}

func TestANodeThatIsNotStartedHasALineToo(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var got bytes.Buffer
	if _, err := (Plan{Nodes: []string{"n0"}, Parallel: 1, Sinks: []Sink{JSON(&got, 1)}}).Run(ctx); err != nil || !strings.Contains(got.String(), `"error":"not started"`) {
		t.Errorf("got %s, %v", &got, err)
	}
}

func TestLinesDoNotDependOnHowTheyArrive(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"a", "\n", "\r", "\xc3", "\xbc", "\x1b", "\xc2\x9b"})).Draw(t, "pieces")
		if rapid.Bool().Draw(t, "long") {
			pieces = append([]string{strings.Repeat("x", lineLimit-3)}, pieces...)
		}
		var whole, apart bytes.Buffer
		_, _ = printing(Lines(&whole, nil), strings.Join(pieces, ""))
		s, _ := Lines(&apart, nil).Open("n0")
		for _, piece := range pieces {
			_, _ = io.WriteString(s.Stdout, piece)
		}
		if err := s.Close(Result{}); err != nil || whole.String() != apart.String() {
			t.Fatalf("%.200q is not %.200q", &whole, &apart)
		}
		checkLines(t, whole.String())
	})
}

func checkLines(t rapid.TB, text string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "n0: ") || !strings.HasSuffix(line, "\n") || !utf8.ValidString(line) || strings.ContainsFunc(line, printable.Acts) || len(line) > 5*lineLimit {
			t.Fatalf("bad line %.200q", line)
		}
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("a\r\n\x1b[2J\u202e\xff\x7f")
	f.Fuzz(func(t *testing.T, text string) {
		var lines, line bytes.Buffer
		_, _ = printing(Lines(&lines, nil), text)
		checkLines(t, lines.String())
		_, _ = printing(JSON(&line, 1), text)
		var r record
		if err := json.Unmarshal(line.Bytes(), &r); err != nil || bytes.ContainsFunc(line.Bytes(), printable.Acts) || (r.Stdout != text && string(r.StdoutBytes) != text) {
			t.Fatalf("%q gave %q, %v", text, &line, err)
		}
	})
}

func TestGroups(t *testing.T) {
	var got bytes.Buffer
	const usual = "1\n2\n3\n4\n5\n6\n7\n8\n9\n"
	_, _ = printing(Groups(&got, 1), "== all (9 nodes)\x1b", usual, strings.Replace(usual, "9", "nine", 1), usual, "")
	const want = `== n[1,3] (2 nodes)
  1
  2
  3
  4
  5
  6
  7
  8
  9

== n0 (1 node)
  == all (9 nodes)\x1b

== n2 (1 node), against the first:
  @@ -6,4 +6,4 @@
   6
   7
   8
  -9
  +nine

== n4 (1 node)
  [no output]
`
	if got.String() != want {
		t.Errorf("got\n%s", &got)
	}
}

func TestGroupsTellLongOutputsApart(t *testing.T) {
	var got bytes.Buffer
	long := strings.Repeat("x", 2<<20)
	_, _ = printing(Groups(&got, 1), long+"a", long+"b", long+"a")
	if text := got.String(); !strings.Contains(text, "== n[0,2] (2 nodes)") || !strings.Contains(text, "[1048577 more bytes") {
		t.Errorf("got %.100q", text)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	chunk := bytes.Repeat([]byte("x"), 1<<20)
	for name, sink := range map[string]Sink{"lines": Lines(io.Discard, nil), "json": JSON(io.Discard, 1), "groups": Groups(io.Discard, 1)} {
		before := heap()
		endless, _ := sink.Open("endless")
		for i := range 60 {
			_, _ = endless.Stdout.Write(chunk)
			other, _ := sink.Open(fmt.Sprint("n", i))
			_, _ = fmt.Fprint(other.Stdout, i, string(chunk))
			_ = other.Close(Result{})
		}
		if grown := int64(heap() - before); grown > 45<<20 {
			t.Errorf("%s holds %d MB of 120", name, grown>>20)
		}
		runtime.KeepAlive(endless)
		runtime.KeepAlive(sink)
	}
}

func TestFilesReplaceAnEarlierRunAndFollowNoLink(t *testing.T) {
	dir := t.TempDir()
	precious := filepath.Join(t.TempDir(), "precious")
	sink, err := Files(dir)
	if err = errors.Join(err, os.WriteFile(precious, []byte("kept"), 0o600), os.Symlink(precious, dir+"/n0.out"), os.WriteFile(dir+"/n0.err", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	_, _ = printing(sink, "\x1b\xff")
	got, _ := os.ReadFile(dir + "/n0.out")
	kept, _ := os.ReadFile(precious)
	if names, _ := os.ReadDir(dir); string(got) != "\x1b\xff" || string(kept) != "kept" || len(names) != 1 {
		t.Errorf("got %q, %q and %v", got, kept, names)
	}
}

func filesIn(t *testing.T, dir string) string {
	t.Helper()
	var all []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		all = append(all, fmt.Sprintf("%s=%q", entry.Name(), text))
	}
	return strings.Join(all, " ")
}

func TestOnlyAFinishedRunReplacesALog(t *testing.T) {
	const stays = `sagent: this run did not finish, so n0.out is an earlier one's\n"`
	for want, end := range map[string]struct {
		output string
		status int
		err    error
	}{
		`n0.out="new"`: {"new", 1, nil},
		`n0.err="sagent: refused\n` + stays + ` n0.out="old"`:                    {"", 0, errors.New("refused")},
		`n0.err="` + stays + ` n0.out="old"`:                                     {"", NotReached, nil},
		`n0.err="sagent: lost\n` + stays + ` n0.out="old" n0.out.partial="half"`: {"half", 0, errors.New("lost")},
	} {
		dir := t.TempDir()
		sink, _ := Files(dir)
		_, _ = printing(sink, "old")
		_, _ = Plan{Nodes: []string{"n0"}, Parallel: 1, Sinks: []Sink{sink}, Job: func(_ context.Context, _ string, stdout, _ io.Writer, _ func()) (int, error) {
			_, _ = io.WriteString(stdout, end.output)
			return end.status, end.err
		}}.Run(t.Context())
		if got := filesIn(t, dir); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestAFullVolumeStopsNoCommandAndStartsNoMore(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	results, _ := printing(Lines(full, full), "a\n", "b\n")
	for i, want := range []string{"it ran to its end, with exit status 0, but", "not started"} {
		if r := results[i]; r.Status != 1 || !strings.HasPrefix(fmt.Sprint(r.Err), want) {
			t.Errorf("got %+v", r)
		}
	}
}

func TestTheTimeLimitHoldsWhileNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, stalled := io.Pipe()
		defer reader.Close()
		stall, began := NewStall(time.Minute), time.Now()
		results, _ := Plan{
			Nodes: []string{"n0", "n1", "n2"}, Parallel: 1, Timeout: time.Minute, Stall: stall, Sinks: []Sink{Lines(stall.Guard(stalled), io.Discard)},
			Job: func(ctx context.Context, _ string, stdout, _ io.Writer, started func()) (int, error) {
				started()
				_, _ = io.WriteString(stdout, "line\n")
				return 0, ctx.Err()
			},
		}.Run(t.Context())
		if took := time.Since(began); Status(results) != TimedOut || took > time.Minute+2*time.Second {
			t.Errorf("got %+v after %s", results, took)
		}
	})
}
