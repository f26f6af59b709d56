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
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"
)

type fuzzTarget struct{ pkg, name string }

func (t fuzzTarget) String() string { return t.pkg + "." + t.name }

// fuzz runs every fuzz target, which `go test` cannot do in one call.
func fuzz(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("fuzz", flag.ContinueOnError)
	each := flags.Duration("time", 10*time.Minute, "how long each target runs")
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
	slots, errs := make(chan struct{}, max(1, *jobs)), make([]error, len(targets))
	var running sync.WaitGroup
	for i, t := range targets {
		slots <- struct{}{}
		running.Go(func() { errs[i] = t.run(ctx, *each); <-slots })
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

var fuzzProgress = regexp.MustCompile(`(?s)^.*elapsed: (\w+), execs: (\d+)`)

func (t fuzzTarget) run(ctx context.Context, limit time.Duration) error {
	// Minimizing each new input would otherwise take most of the time.
	cmd := withoutCgo(exec.CommandContext(ctx, "go", "test", t.pkg, "-run=^$", "-fuzz=^"+t.name+"$", "-parallel=1",
		"-fuzztime="+limit.String(), "-fuzzminimizetime=20x"))
	out, err := cmd.CombinedOutput()
	last := fuzzProgress.FindSubmatch(out)
	if err != nil || last == nil {
		os.Stdout.Write(out[max(0, len(out)-4000):]) //nolint:errcheck // a message
		return fmt.Errorf("%s: %w", t, cmp.Or(err, errors.New("it tried no input")))
	}
	fmt.Printf("ok  %s: %s inputs in %s\n", t, last[2], last[1])
	return nil
}
