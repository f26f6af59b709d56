package slurmauth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sagent/agent/internal/environ"
	"sagent/agent/internal/rundir"
	"sagent/internal/hint"
)

// Auth is how Slurm's commands prove who runs them.
type Auth string

// The choices of --auth.
const (
	AuthSlurm Auth = "slurm"
	AuthMunge Auth = "munge"
)

// ParseAuth also takes slurm.conf's spelling.
func ParseAuth(given, otherwise Auth) (Auth, error) {
	switch auth := cmp.Or(Auth(strings.TrimPrefix(strings.ToLower(string(given)), "auth/")), otherwise); auth {
	case AuthSlurm, AuthMunge:
		return auth, nil
	}
	return "", hint.With(fmt.Errorf("bad --auth %q", given), "use slurm or munge, as AuthType in slurm.conf says")
}

// Config is what sackd is run with.
type Config struct {
	Path        string // of sackd, or "" when it is not installed
	Scontrol    string // likewise
	Args        []string
	Options     Options
	Controllers []Address
	KeyFile     KeyFile
	User        User
	StateDir    string
}

// NewConfig takes the daemon's flags, which win over SACKD_OPTIONS and Slurm's variables.
func NewConfig(env environ.List, controllers, args []string, key, jwks string) (c Config, err error) {
	words, err := env.Words("SACKD_OPTIONS")
	if err != nil {
		return c, err
	}
	c = Config{Path: env.Find("sackd"), Scontrol: env.Find("scontrol"), Args: slices.Concat(words, args), StateDir: rundir.Dir + "/sackd"}
	if c.Options, err = ParseOptions(c.Args, env.Get); err != nil {
		return c, err
	}
	c.KeyFile = cmp.Or(NamedKey(key, jwks, c.Options, env.Get), KeyIn(ConfDir))
	c.Controllers, err = ParseControllers(cmp.Or(strings.Join(controllers, ","), c.Options.ConfServer, env.Get("SLURM_CONF_SERVER")))
	return c, err
}
