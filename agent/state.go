package agent

import (
	"context"
	"errors"

	"sagent/internal/hint"
	"sagent/userctl"
)

// StateSettings say what a pod keeps beyond its own life, and which ids it may give out.
type StateSettings struct {
	// Dir is on a volume that all replicas share. Without it, a pod without a jail keeps nothing.
	Dir string
	IDs userctl.IDRange
	// WorkerKey and WorkerKnownHosts are files for SSH connections to the workers.
	WorkerKey, WorkerKnownHosts string
}

// stateVolume is nil without a state directory.
type stateVolume struct{}

func (p *plan) validateState() error {
	if p.State.Dir != "" && p.Jail.Dir != "" {
		return hint.With(errors.New("--state-dir cannot be used with --jail"), "leave it out; a jail holds the accounts and the host keys itself")
	}
	return nil
}

func (d *daemon) openState(context.Context) (*stateVolume, error) { return nil, nil }

func (*stateVolume) addTo(*Status) string { return "" }
