// Package instance takes an admin to the host under a worker pod. On the login
// node it chooses workers, by asking Slurm, and makes the command that SSH
// carries there. On the worker it enters the host.
package instance

import "sagent/internal/fleet"

// NotReached is the exit status when the host was not reached, as it is ssh's.
const NotReached = fleet.NotReached

// Request is what to do on a host. Without Command and Argv it is a login shell.
type Request struct {
	// Command runs through the host's shell, and Argv with none.
	Command string
	Argv    []string
	// HostProc is where the worker has the host's /proc; "" tries the usual places.
	HostProc string
	// From tells the host's journal where the admin is.
	From string
}
