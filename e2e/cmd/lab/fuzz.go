package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

type fuzzTarget struct{ pkg, name string }

func (t fuzzTarget) String() string { return t.pkg + "." + t.name }

// fuzz runs every fuzz target, which `go test` cannot do in one call.
func fuzz(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("fuzz", flag.ContinueOnError)
	each := flags.Duration("time", 10*time.Minute, "how much processor time each target gets")
	jobs := flags.Int("jobs", runtime.NumCPU(), "how many run at once")
	only := flags.String("only", "", "a regular expression for PACKAGE.TARGET")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	targets, err := fuzzTargets(ctx, chosen)
	if err != nil {
		return err
	}
	cache, err := exec.CommandContext(ctx, "go", "env", "GOCACHE").Output()
	if err != nil {
		return fmt.Errorf("finding Go's cache: %w", err)
	}
	corpus := filepath.Join(strings.TrimSpace(string(cache)), "fuzz")
	slots, errs := make(chan struct{}, max(1, *jobs)), make([]error, len(targets))
	var running sync.WaitGroup
	for i, t := range targets {
		slots <- struct{}{}
		running.Go(func() { errs[i] = t.run(ctx, corpus, *each); <-slots })
	}
	running.Wait()
	return errors.Join(errs...)
}

func fuzzTargets(ctx context.Context, chosen *regexp.Regexp) ([]fuzzTarget, error) {
	listing, err := withoutCgo(exec.CommandContext(ctx, "go", "test", "-list=^Fuzz", "./...")).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("listing the fuzz targets: %w\n%s", err, listing)
	}
	// A package's targets come before the line that names it.
	var targets []fuzzTarget
	var names []string
	for lines := bufio.NewScanner(bytes.NewReader(listing)); lines.Scan(); {
		switch words := strings.Fields(lines.Text()); {
		case len(words) == 1 && strings.HasPrefix(words[0], "Fuzz"):
			names = append(names, words[0])
		case len(words) > 1 && words[0] == "ok":
			for _, name := range names {
				if t := (fuzzTarget{words[1], name}); chosen.MatchString(t.String()) {
					targets = append(targets, t)
				}
			}
			names = nil
		}
	}
	if len(targets) == 0 {
		return nil, fmt.Errorf("no fuzz target matches %q", chosen)
	}
	return targets, nil
}

var fuzzProgress = regexp.MustCompile(`(?s)^.*execs: (\d+) \S+ new interesting: (\d+) \(total: (\d+)`)

// run fuzzes until the target has had its share of processor time. Go's own limit
// goes by the clock, which on a busy machine buys next to nothing.
func (t fuzzTarget) run(ctx context.Context, corpus string, share time.Duration) error {
	dir, err := os.MkdirTemp("", "sagent-fuzz")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary directory
	program := filepath.Join(dir, "fuzz.test")
	build := withoutCgo(exec.CommandContext(ctx, "go", "test", "-c", "-o", program, "-fuzz=^"+t.name+"$", t.pkg))
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", t, err, out)
	}
	var used time.Duration
	var tried, fresh, kept int
	for least := 30 * time.Second; used < share; {
		// Minimizing each new input would otherwise take most of the time.
		cmd := exec.CommandContext(ctx, program, "-test.run=^$", "-test.fuzz=^"+t.name+"$", "-test.parallel=1", "-test.fuzzminimizetime=20x",
			"-test.fuzzcachedir="+filepath.Join(corpus, t.pkg), "-test.fuzztime="+max(share-used, least).String())
		cmd.Dir = strings.TrimPrefix(t.pkg, "sagent/")
		out, err := cmd.CombinedOutput()
		last := fuzzProgress.FindSubmatch(out)
		if err == nil && last == nil && least < 10*time.Minute {
			least *= 2 // it spent the round on the inputs that it has kept
			continue
		} else if err != nil || last == nil {
			os.Stdout.Write(out[max(0, len(out)-4000):]) //nolint:errcheck // a message
			return fmt.Errorf("%s: %w", t, cmp.Or(err, errors.New("it tried no input")))
		}
		used += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		tried, fresh, kept = tried+number(last[1]), fresh+number(last[2]), number(last[3])
	}
	fmt.Printf("ok  %s: %d inputs in %s of processor time; %d of the %d kept are new\n", t, tried, used.Round(time.Second), fresh, kept)
	return nil
}

func number(digits []byte) int {
	n, _ := strconv.Atoi(string(digits))
	return n
}
