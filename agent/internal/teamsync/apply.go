package teamsync

import (
	"context"
	"fmt"
	"strings"

	"sagent/agent/status"
	"sagent/internal/english"
	"sagent/internal/hint"
	"sagent/userctl"
)

const (
	// maxShown bounds the problems and the warnings in the status, and maxLogged the changes in the log.
	maxShown  = 20
	maxLogged = 200
)

// runReport is what a child tells the daemon, in JSON. Its lists have only their first few entries.
type runReport struct {
	userctl.Result
	ChangeCount int               `json:"change_count"`
	Problems    []userctl.Problem `json:"problems"`
	// Failure has no message if all of the file is applied.
	Failure status.Condition `json:"failure"`
}

// applyFile is the work of the daemon's child: it applies as much of the team
// file as it can, and keeps the fallback in step with that.
func applyFile(ctx context.Context, accounts userctl.Manager, u Settings) runReport {
	team, readErr := userctl.ReadTeam(u.File)
	last, lastErr := u.readFallback()
	applied, err := accounts.ApplyRest(ctx, team, last, userctl.ApplyOptions{Source: u.Source, FormerSource: u.FormerSource, Prune: u.Prune, Adopt: u.Adopt})
	switch count := english.Count(len(applied.Problems), "problem"); {
	case readErr != nil:
		err = readErr
	case err != nil:
	case applied.Refused:
		err = hint.With(fmt.Errorf("%s has %s, so none of it was applied", u.File, count), "correct the file")
	case len(applied.Problems) > 0:
		err = hint.With(fmt.Errorf("%s has %s, so only the rest of it was applied", u.File, count), "correct the file")
	}
	var warnings []string
	if lastErr != nil && err != nil {
		warnings = append(warnings, lastErr.Error())
	}
	if keepErr := u.keepFallback(applied.Next); keepErr != nil {
		warnings = append(warnings, keepErr.Error())
	}
	report := runReport{ChangeCount: len(applied.Changes), Problems: firstOf(applied.Problems, maxShown)}
	report.Changes, report.Warnings = firstOf(applied.Changes, maxLogged), firstOf(append(warnings, applied.Warnings...), maxShown)
	report.Failure = status.Of(err)
	return report
}

func firstOf[T any](all []T, most int) []T { return append([]T{}, all[:min(len(all), most)]...) }

func (r runReport) problemLines() []string {
	lines := []string{}
	for _, p := range r.Problems {
		lines = append(lines, oneLine(strings.TrimSuffix(fmt.Sprintf("line %d: %s; %s", p.Line, p.Message, p.Fix), "; ")))
	}
	return lines
}
