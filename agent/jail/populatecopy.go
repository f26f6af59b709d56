package jail

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sagent/agent/jail/internal/treecopy"
	"sagent/internal/install"
)

// keptSSHDConfigs is where the chart has --sshd-fallback.
const keptSSHDConfigs = ".sagent-sshd"

// copy notes in the journal that it has begun, and then copies all that is not the site's.
func (p *population) copy(ctx context.Context, kind copyKind) (result treecopy.Result, err error) {
	last, err := readJournal(p.To)
	if err != nil {
		return result, err
	}
	if err := p.checkCapabilities(); err != nil {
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
	skipped := slices.Concat([]string{journalDir, oldMarker, keptSSHDConfigs}, spellings(p.From, marker))
	for _, name := range kept {
		skipped = append(skipped, slices.Concat(linksOnTheWay(p.To, name), spellings(p.To, name), spellings(p.From, name))...)
	}
	if slices.Contains(kept, "etc/passwd") { // the image's ledger is not about the jail's accounts
		skipped = slices.Concat(skipped, spellings(p.From, ledger), spellings(p.From, ledger+"-"))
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
