package jail

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sagent/agent/jail/internal/treecopy"
	"sagent/internal/install"
)

const progressEvery = 2 * time.Second

// copy notes in the journal that it has begun, and then copies all that is not the site's.
func (p *population) copy(ctx context.Context, kind copyKind) (result treecopy.Result, err error) {
	last, err := readJournal(p.To)
	if err != nil {
		return result, err
	}
	if last.Unfinished != kind {
		last.Adding = nil
	}
	switch {
	case p.DryRun:
	case last.Unfinished != kind:
		p.Progress("Starting a " + string(kind) + " from " + p.From + ".")
	default:
		p.Progress("Resuming the " + string(kind) + " that was cut off.")
		p.sweepDrafts()
	}
	kept, adding, err := p.keeping(kind, last.Adding)
	if err == nil && !p.DryRun {
		err = journal{Unfinished: kind, Adding: adding}.write(p.To)
	}
	if err != nil {
		return result, err
	}
	source, done, began := p.source(kind, kept), new(treecopy.Tally), time.Now()
	stop := p.showProgress(ctx, source, done)
	result, err = treecopy.Copy(ctx, source, p.To, treecopy.Options{NoFlush: p.NoFlush, Live: kind == refreshing, DryRun: p.DryRun, Jobs: p.Jobs, Done: done})
	stop()
	if err == nil {
		p.describe(result, kept)
		p.summarize(kind, result, done, time.Since(began))
	}
	return result, err
}

// sweepDrafts removes what a killed run had staged for the files that it adds to the copy.
func (p *population) sweepDrafts() {
	for _, name := range append(install.Paths(p.To, p.Names), rootKey, rootKey+".pub", rootAuthorized, journalDir+"/"+journalName) {
		at, _ := lastLink(p.To, name) // a draft that stays does no harm
		entries, _ := os.ReadDir(filepath.Dir(at))
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "."+filepath.Base(at)+".tmp-") {
				_ = os.Remove(filepath.Join(filepath.Dir(at), entry.Name()))
			}
		}
	}
}

func (p *population) source(kind copyKind, kept []string) treecopy.Source {
	// An image that was made from a jail has these, and its marker would come too early.
	skipped := slices.Concat([]string{journalDir, oldMarker}, spellings(p.From, marker))
	for _, name := range kept {
		skipped = slices.Concat(skipped, spellings(p.To, name), spellings(p.From, name))
	}
	if kind == refreshing { // or jobs would see the image's utilities for a moment
		for _, name := range install.Paths(p.From, p.Names) {
			skipped = append(skipped, strings.TrimPrefix(name, "/"))
		}
	}
	source := treecopy.Source{Dir: p.From, Skip: map[string]bool{}}
	for _, name := range skipped {
		source.Skip[name] = true
	}
	return source
}

// showProgress measures the source only once the copy has turned out to be a long one.
func (p *population) showProgress(ctx context.Context, source treecopy.Source, done *treecopy.Tally) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var total atomic.Pointer[treecopy.Tally]
	var helpers sync.WaitGroup
	measure := sync.OnceFunc(func() {
		helpers.Go(func() {
			if all, err := treecopy.Measure(ctx, source); err == nil {
				total.Store(all)
			}
		})
	})
	helpers.Go(func() {
		for tick := time.Tick(progressEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				p.Progress(progressLine(done, total.Load()))
				measure()
			}
		}
	})
	return func() { cancel(); helpers.Wait() }
}

func progressLine(done, total *treecopy.Tally) string {
	files, bytes := done.Entries.Load(), done.Bytes.Load()
	if total == nil {
		return fmt.Sprintf("%d files, %s so far.", files, byteSize(bytes))
	}
	return fmt.Sprintf("%d of %d files, %s of %s.", files, total.Entries.Load(), byteSize(bytes), byteSize(total.Bytes.Load()))
}

func byteSize(n int64) string {
	if n >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

func (p *population) summarize(kind copyKind, r treecopy.Result, done *treecopy.Tally, took time.Duration) {
	added, replaced, adjusted := r.Counts[treecopy.Added].N, r.Counts[treecopy.Replaced].N, r.Counts[treecopy.Adjusted].N
	switch {
	case p.DryRun:
		p.Summary = fmt.Sprintf("A %s of %s would add %d of the source's files, replace %d and adjust %d.", kind, p.To, added, replaced, adjusted)
	case kind == refreshing:
		p.Summary = fmt.Sprintf("Refreshed %s in %.1fs: %d of the source's files added, %d replaced, %d adjusted.", p.To, took.Seconds(), added, replaced, adjusted)
	default:
		p.Summary = fmt.Sprintf("Filled %s in %.1fs: %d files, %s.", p.To, took.Seconds(), done.Entries.Load(), byteSize(done.Bytes.Load()))
	}
}

func (p *population) describe(r treecopy.Result, kept []string) {
	verbs := [...]string{treecopy.Added: "add", treecopy.Replaced: "replace", treecopy.Adjusted: "adjust", treecopy.InTheWay: "skip"}
	for _, c := range r.Changes {
		p.changed(verbs[c.Event], c.Path)
	}
	for _, name := range kept {
		if found, _ := has(p.From, name); found && p.DryRun { // the copy has just read the source
			p.changed("keep", name)
		}
	}
	if blocked := r.Counts[treecopy.InTheWay]; blocked.N > 0 {
		p.warn(inTheWay(blocked) + ", and was left alone; --dry-run lists all such paths")
	}
	const unsquash = "; sudo and logins need a volume that does not squash root, and a run as root"
	for _, loss := range []struct {
		event  treecopy.Event
		format string
	}{
		{treecopy.Mounted, "what is mounted in the source was left out at %s"},
		{treecopy.LostOwner, "the volume refused the owner of %s, so setuid and setgid bits were dropped there" + unsquash},
		{treecopy.LostMode, "the volume refused the mode of %s" + unsquash},
		{treecopy.LostAttributes, "the volume refused extended attributes of %s; programs that need file capabilities, such as ping, may fail"},
		{treecopy.LostDevice, "special files were refused, and left out: %s; pods bring their own /dev"},
		{treecopy.LostHardLink, "the volume refused hard links, so these are copies: %s"},
	} {
		if count := r.Counts[loss.event]; count.N > 0 {
			p.warn(fmt.Sprintf(loss.format, somePaths(count)))
		}
	}
	if slices.Contains(kept, "etc/passwd") {
		image, _ := readUsers(p.From) // this is only advice
		jail, _ := readUsers(p.To)
		if stray := strayAccounts(image, jail); len(stray) > 0 {
			p.warn("the jail keeps its accounts, and lacks these of the image or gives them other ids: " + strings.Join(stray, ", ") + "; add those that a program needs")
		}
	}
}

func inTheWay(c treecopy.Count) string {
	return "something else is in the way of " + somePaths(c) + " (a directory on one side only, or a mount)"
}

func somePaths(c treecopy.Count) string {
	if c.N == 1 {
		return "/" + c.First
	}
	return fmt.Sprintf("/%s and %d more", c.First, c.N-1)
}

func (p *population) installUtilities() error {
	do := install.Install
	if p.DryRun {
		do = install.Plan
	}
	changes, err := do(p.To, p.Program, p.Names)
	for _, c := range changes {
		if p.DryRun && c.Skipped == "" {
			p.changed("install", strings.TrimPrefix(c.Path, "/"))
		}
	}
	return err
}
