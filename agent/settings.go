// Package agent is the daemon of a login pod: it turns settings into a plan,
// mounts a jail, starts sackd, sshd, sssd and a main command, reports their
// health and stops them in order. It writes below /run and its own cgroup, host
// keys where it is told to, and in a container the account files and sshd's PAM config.
package agent

import (
	"time"
)

// ReadyWhen is what the pod must be able to do to count as ready.
type ReadyWhen string

// The choices of --ready-when.
const (
	ReadyWhenSSHD  ReadyWhen = "sshd"
	ReadyWhenSlurm ReadyWhen = "slurm"
)

// Auth is how Slurm's commands prove who runs them.
type Auth string

// The choices of --auth.
const (
	AuthSlurm Auth = "slurm"
	AuthMunge Auth = "munge"
)

// Settings are the daemon's flags. A zero value means that one is not set.
type Settings struct {
	Auth        Auth
	Controllers []string
	SlurmKey    string
	SlurmJWKS   string
	SlurmUser   string
	SlurmUID    *int
	SackdArgs   []string

	NoSSHD     bool
	SSHDConfig string
	HostKeyDir string
	SSHDArgs   []string
	// SSHDFallback keeps the last config that sshd worked with, for a start at which it has a bad one.
	SSHDFallback string
	// InternalFrom are the networks from which internal keys may log in, each a list with commas.
	InternalFrom []string

	Jail  JailSettings
	State StateSettings
	Users UsersSettings
	// UserMemory, UserCPU and UserPIDs are as people write them: 8Gi, 500m, 25%.
	UserMemory, UserCPU, UserPIDs string

	HealthAddr string
	// MetricsUsers adds series for each user to /metrics.
	MetricsUsers bool
	ReadyWhen    ReadyWhen
	Grace        time.Duration
	// Drain is how long SIGTERM waits for sessions, and DrainJobs for srun and salloc.
	Drain, DrainJobs time.Duration

	// Command is the main command, if any.
	Command []string
	// Env is the daemon's environment, as os.Environ gives it.
	Env []string
}

// JailSettings describe a jail. Without Dir there is none.
type JailSettings struct {
	Dir, Upper string
	// Binds are written SOURCE[:TARGET][:ro].
	Binds []string
	// Hooks are programs.
	Hooks []string
}

// The defaults of settings that have one.
const (
	DefaultSlurmUser  = "slurm"
	DefaultHostKeyDir = "/etc/ssh"
	// DefaultGrace fits inside Kubernetes' 30 seconds.
	DefaultGrace = 25 * time.Second
	// DefaultDrainJobs is for the flag. In Settings, 0 turns the wait off.
	DefaultDrainJobs = time.Hour
)

// SettingError is a mistake in the settings themselves, as opposed to a fault
// in the files or programs that they name.
type SettingError struct{ error }

func (e SettingError) Unwrap() error { return e.error }
