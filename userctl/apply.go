package userctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/team"
)

// DefaultSource manages the users of a team file for which no source is named.
const DefaultSource = "default"

// Team is a team file that has been read.
type Team struct {
	name string
	file team.File
}

// MaxTeamSize is the size of the largest team file, in bytes.
const MaxTeamSize = team.MaxSize

// ReadTeam reads a YAML, JSON or CSV team file, or with "-" standard input.
// What is wrong inside it is left for Check and Apply to report.
func ReadTeam(path string) (*Team, error) {
	file, err := team.Read(path)
	if path == "-" {
		path = "standard input"
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the team file: %w", err)
	}
	return &Team{path, file}, nil
}

// Check returns a *TeamError with the problems that the file has whatever the accounts are.
func (t *Team) Check() error { return t.refuse(nil) }

// TeamError is all that is wrong with a team file, in the order of its lines.
type TeamError struct {
	File     string
	Problems []Problem
}

// Problem is one mistake in a team file.
type Problem struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (e *TeamError) Error() string {
	first := fmt.Sprintf("%s:%d: %s", e.File, e.Problems[0].Line, e.Problems[0].Message)
	if len(e.Problems) == 1 {
		return first
	}
	return fmt.Sprintf("%s (and %d more)", first, len(e.Problems)-1)
}

func (t *Team) refuse(more []team.Problem) error {
	e := &TeamError{File: t.name}
	for _, p := range slices.Concat(t.file.Problems, more) {
		e.Problems = append(e.Problems, Problem{p.Line, p.Err.Error(), hint.Of(p.Err)})
	}
	if len(e.Problems) == 0 {
		return nil
	}
	slices.SortStableFunc(e.Problems, func(a, b Problem) int { return a.Line - b.Line })
	return hint.With(e, e.Problems[0].Fix)
}

// ApplyOptions say how far a team file reaches.
type ApplyOptions struct {
	// Source names the file's share of the accounts. It is DefaultSource unless it is set.
	Source string
	// FormerSource is an earlier name of Source, whose users and grants it takes over.
	FormerSource string
	// Prune locks the source's users that the file no longer lists.
	Prune bool
	// Adopt takes over accounts that exist and that no other source lists.
	Adopt         bool
	AllowBadNames bool
}

// Validate checks the sources' names.
func (o ApplyOptions) Validate() error {
	if max(len(o.Source), len(o.FormerSource)) > 255 {
		return hint.With(errors.New("the source's name is longer than 255 bytes"), "use a short name, such as research-team")
	}
	return cmp.Or(accounts.CheckText("source's name", o.Source), accounts.CheckText("former source's name", o.FormerSource))
}

// Apply makes the accounts match a team file. If the file has a problem,
// nothing changes and the error is a *TeamError.
func (m Manager) Apply(ctx context.Context, t *Team, options ApplyOptions) (Result, error) {
	if err := options.Validate(); err != nil {
		return Result{}, err
	}
	options.Source = cmp.Or(options.Source, DefaultSource)
	// A file that will be refused needs no lock for the rest of its check.
	m.DryRun = m.DryRun || len(t.file.Problems) > 0
	var homes []string
	for _, member := range t.file.Members {
		homes = append(homes, member.Home)
	}
	result, err := m.change(ctx, func(d *draft) error {
		p := &teamPlan{draft: d, ApplyOptions: options, file: t.file, triedGroups: map[string]bool{}}
		p.plan()
		return t.refuse(p.problems)
	}, homes...)
	if err != nil {
		err = fmt.Errorf("cannot apply the team file: %w", err)
	}
	return result, err
}
