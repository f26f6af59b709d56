package doctor

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sagent/agent/internal/environ"
	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
	"sagent/internal/paths"
)

const (
	cacheConf = slurmauth.Cache + "/slurm.conf"
	// soperatorJail is looked at if no jail is named.
	soperatorJail = "/mnt/jail"
)

// AskDaemon fills in the settings that are not given with those of the daemon that runs here. It reports whether one answered.
func (o *Options) AskDaemon(ctx context.Context) bool {
	s, err := status.Query(ctx)
	if o.daemonErr = err; err != nil {
		return false
	}
	// The daemon's arguments include those of these variables.
	o.daemon, o.Env = &s, environ.List(o.Env).Without("SACKD_OPTIONS", "SSHD_OPTIONS", "SLURM_CONF_SERVER", "SLURM_SACK_KEY", "SLURM_SACK_JWKS")
	o.SSHDConfig, o.HostKeyDir = cmp.Or(o.SSHDConfig, s.Settings.SSHDConfig), cmp.Or(o.HostKeyDir, s.Settings.HostKeyDir)
	for given, theirs := range map[*[]string][]string{&o.Controllers: s.Controller.Addresses, &o.SackdArgs: s.Settings.SackdArgs, &o.SSHDArgs: s.Settings.SSHDArgs} {
		if *given == nil {
			*given = theirs
		}
	}
	return true
}

func (n *node) getenv(name string) string { return environ.List(n.Env).Get(name) }

func (n *node) findControllers() error {
	words, err := environ.List(n.Env).Words("SACKD_OPTIONS")
	if err != nil {
		return err
	}
	if n.sackd, err = slurmauth.ParseOptions(slices.Concat(words, n.SackdArgs), n.getenv); err != nil {
		return err
	}
	list := cmp.Or(strings.Join(n.Controllers, ","), n.sackd.ConfServer, n.getenv("SLURM_CONF_SERVER"))
	if list != "" {
		n.given, err = slurmauth.ParseControllers(list)
	}
	return err
}

func (n *node) findJail() {
	n.inJail, _ = jailfs.Filled("/") // a root that cannot be read is no jail
	switch {
	case n.inJail:
		n.jail = "/"
	case n.Jail != "":
		n.jail = n.Jail
	case n.daemon != nil && n.daemon.Jail != nil:
		n.jail = n.daemon.Jail.Dir
	case n.daemon == nil && paths.Exists(soperatorJail):
		n.jail = soperatorJail
	}
}

// findConf picks the config that users' commands read, and from it the auth.
func (n *node) findConf() {
	auth := string(n.Auth)
	if auth == "" && n.daemon != nil {
		auth = n.daemon.Auth
	}
	n.munge = strings.HasSuffix(strings.ToLower(auth), "munge")
	switch {
	case n.inJail || n.jail == "":
	case n.munge:
		// The chart binds the container's own into a jail that has none.
		if n.slurm.Conf = filepath.Join(n.jail, slurmauth.LocalConf); paths.Exists(slurmauth.LocalConf) && !paths.Exists(n.slurm.Conf) {
			n.slurm.Conf = slurmauth.LocalConf
		}
	case n.daemon != nil:
		n.slurm.Conf = cacheConf
	}
	for _, path := range []string{cmp.Or(n.slurm.Conf, os.Getenv("SLURM_CONF"), slurmauth.LocalConf), cacheConf} {
		if n.conf = slurmauth.ReadConf(path); n.conf != nil {
			break
		}
	}
	// A worker whose slurmd runs in the jail may have no config outside it.
	if inJail := filepath.Join(n.jail, slurmauth.LocalConf); n.conf == nil && n.daemon == nil && n.given == nil && paths.Exists(inJail) {
		n.slurm.Conf, n.conf = inJail, slurmauth.ReadConf(inJail)
	}
	if auth == "" && n.given == nil && n.conf != nil {
		n.munge = !isSlurmPlugin(n.conf.Value("AuthType"))
	}
}

func (n *node) controllers() []slurmauth.Address {
	if n.given != nil && !n.munge {
		return n.given
	}
	return n.conf.Controllers()
}

// findKey takes what the daemon would, or else what Slurm's own programs do.
func (n *node) findKey() {
	n.keyFile = slurmauth.NamedKey(n.SlurmKey, n.SlurmJWKS, n.sackd, n.getenv)
	if n.daemon != nil && n.daemon.Key.File != "" {
		theirs := n.daemon.Key.File
		if n.SlurmKey == "" && n.SlurmJWKS == "" {
			n.keyFile = slurmauth.KeyFile{Path: theirs, JWKS: n.daemon.Settings.KeyIsJWKS}
		}
		n.keyIsCandidate = n.keyFile.Path != theirs
		return
	}
	n.keyIsCandidate = n.SlurmKey != "" || n.SlurmJWKS != ""
	if conf := n.getenv("SLURM_CONF"); conf != "" && n.given == nil {
		if beside := slurmauth.KeyIn(filepath.Dir(conf)); paths.Exists(beside.Path) {
			n.keyFile = cmp.Or(n.keyFile, beside)
		}
	}
	n.keyFile = cmp.Or(n.keyFile, slurmauth.KeyIn(slurmauth.ConfDir))
}

// isSlurmPlugin reads AuthType or CredType, where Slurm takes "slurm" with either prefix or none.
func isSlurmPlugin(name string) bool {
	return slices.Contains([]string{"slurm", "auth/slurm", "cred/slurm"}, name)
}

// authOption returns one of AuthInfo's values, or "".
func authOption(info, name string) string {
	for option := range strings.SplitSeq(info, ",") {
		if key, value, _ := strings.Cut(option, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// mungeSocket reads AuthInfo, whose old form is only that path.
func mungeSocket(info string) string {
	if strings.HasPrefix(info, "/") && !strings.Contains(info, "=") {
		return info
	}
	return cmp.Or(authOption(info, "socket"), slurmauth.MungeSocket)
}
