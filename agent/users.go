package agent

import "context"

// UsersSettings name the team file that the daemon applies.
type UsersSettings struct{}

// UsersStatus is how things stand with the team file.
type UsersStatus struct{}

// teamWatch is nil without a team file.
type teamWatch struct{}

// watchTeam keeps the accounts below root as the team file has them.
func (d *daemon) watchTeam(context.Context, string) *teamWatch { return nil }

// addTo puts the team file's state into s, and returns the fault that lasts, or "".
func (w *teamWatch) addTo(*Status) string { return "" }

// check validates the team file for --check.
func (u UsersSettings) check() error { return nil }
