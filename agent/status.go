package agent

import (
	"time"
)

// Status is the daemon's health, as `sagent status --json` prints it.
type Status struct {
	Schema  int    `json:"schema"`
	Version string `json:"version"`
	// State is "ready", "degraded" (ready, with a fault), "not-ready", "draining" or "stopping".
	State string `json:"state"`
	Ready bool   `json:"ready"`
	// Reasons are all that keeps the state from being "ready"; the gravest is first.
	Reasons    []string         `json:"reasons"`
	Started    time.Time        `json:"started"`
	Auth       Auth             `json:"auth"`
	Jail       *JailStatus      `json:"jail"` // nil without one
	Children   []ChildStatus    `json:"children"`
	Controller ControllerStatus `json:"controller"`
	Key        KeyStatus        `json:"key"`
	Users      *UsersStatus     `json:"users"`
	Limits     *LimitsStatus    `json:"limits"` // nil without any
	Sessions   []SessionStatus  `json:"sessions"`
	Drain      *DrainStatus     `json:"drain"` // nil unless the state is "draining"
	LastError  *Fault           `json:"last_error"`
	// RootOnly is true while other users cannot log in, since they could read a secret.
	RootOnly bool `json:"root_only"`
}

// DrainStatus is what the daemon waits for before it stops.
type DrainStatus struct {
	// Until is when it stops even if those are still there.
	Until time.Time `json:"until"`
	// Sessions is 0 once the time for sessions is up.
	Sessions int               `json:"sessions"`
	Jobs     []JobClientStatus `json:"jobs"`
}

// JobClientStatus is one running srun or salloc.
type JobClientStatus struct {
	Command string `json:"command"`
	PID     int    `json:"pid"`
	UID     int    `json:"uid"`
}

// JailStatus is how things stand with the jail.
type JailStatus struct {
	Dir string `json:"dir"`
	// State is "waiting" (for the marker), "preparing" or "ready".
	State string `json:"state"`
	// Mounts are in the daemon's own mount namespace, where no other process sees them at Dir.
	Mounts []MountStatus `json:"mounts"`
}

// MountStatus is one mount that the jail should have.
type MountStatus struct {
	// Path is as a session sees it.
	Path string `json:"path"`
	// Source is a path of the container, or nil for a file system of the jail's own.
	Source  *string `json:"source"`
	Mounted bool    `json:"mounted"`
	// Error says why it is not mounted.
	Error *string `json:"error"`
}

// ChildStatus is one of sackd, sssd, sshd and the main command.
type ChildStatus struct {
	Name string `json:"name"`
	// State is "waiting" (the main command only), "starting", "running", "backoff" or "stopped".
	State     string    `json:"state"`
	PID       *int      `json:"pid"`
	Restarts  int       `json:"restarts"`
	Since     time.Time `json:"since"`
	LastError *Fault    `json:"last_error"`
}

// ControllerStatus is how things stand with the controller.
type ControllerStatus struct {
	Addresses []string `json:"addresses"`
	// State is "ok", "connecting", "unwatched" or the code of a problem.
	State   string    `json:"state"`
	Message *string   `json:"message"`
	Hint    *string   `json:"hint"`
	Since   time.Time `json:"since"`
	// Authenticated stays true once sackd has fetched its config.
	Authenticated bool `json:"authenticated"`
}

// KeyStatus describes the key's file, never its content.
type KeyStatus struct {
	File string `json:"file"`
	// Waiting is true while the file holds a key that is not yet in use.
	Waiting bool    `json:"waiting"`
	Error   *string `json:"error"`
}

// LimitsStatus is how things stand with the users' limits.
type LimitsStatus struct {
	// Cgroup holds the users' cgroups. It is nil if no limit is in force.
	Cgroup *string `json:"cgroup"`
	// Error says what is not in force, and why.
	Error *string `json:"error"`
}

// SessionStatus is one SSH connection whose user has logged in.
type SessionStatus struct {
	User      string    `json:"user"`
	UID       int       `json:"uid"`
	PID       int       `json:"pid"`
	Terminals []string  `json:"terminals"`
	Since     time.Time `json:"since"`
}

// Fault is something that went wrong. It may be over.
type Fault struct {
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
}
