package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sagent/agent/internal/sackd"
	"sagent/agent/jail"
	"sagent/internal/hint"
	"sagent/internal/shellwords"
)

const (
	cacheConf = sackd.Cache + "/slurm.conf"
	// soperatorJail is looked at if no jail is named.
	soperatorJail = "/mnt/jail"
)

func (n *node) getenv(name string) string {
	for _, entry := range n.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (n *node) findControllers() error {
	words, err := shellwords.Split(n.getenv("SACKD_OPTIONS"))
	if err != nil {
		return hint.With(fmt.Errorf("cannot split SACKD_OPTIONS into words: %w", err), "close the quote, or put a backslash before it")
	}
	if n.sackd, err = sackd.ParseOptions(slices.Concat(words, n.SackdArgs), n.getenv); err != nil {
		return err
	}
	list := cmp.Or(strings.Join(n.Controllers, ","), n.sackd.ConfServer, n.getenv("SLURM_CONF_SERVER"))
	if list == "" && n.daemon != nil {
		list = strings.Join(n.daemon.Controller.Addresses, ",")
	}
	if list != "" {
		n.given, err = sackd.ParseControllers(list)
	}
	return err
}

func (n *node) findJail() {
	n.inJail, _ = jail.Filled("/") // a root that cannot be read is no jail
	switch {
	case n.inJail:
		n.jail = "/"
	case n.Jail != "":
		n.jail = n.Jail
	case n.daemon != nil && n.daemon.Jail != nil:
		n.jail = n.daemon.Jail.Dir
	case n.daemon == nil && exists(soperatorJail):
		n.jail = soperatorJail
	}
}

// findConf picks the config that users' commands read, and from it the auth.
func (n *node) findConf() {
	auth := string(n.Auth)
	if auth == "" && n.daemon != nil {
		auth = string(n.daemon.Auth)
	}
	n.munge = strings.HasSuffix(strings.ToLower(auth), "munge")
	switch {
	case n.inJail || n.jail == "":
	case n.munge:
		n.slurm.Conf = filepath.Join(n.jail, sackd.LocalConf)
	case n.daemon != nil:
		n.slurm.Conf = cacheConf
	}
	for _, path := range []string{cmp.Or(n.slurm.Conf, os.Getenv("SLURM_CONF"), sackd.LocalConf), cacheConf} {
		if n.conf = sackd.ReadConf(path); n.conf != nil {
			break
		}
	}
	// A worker whose slurmd runs in the jail may have no config outside it.
	if inJail := filepath.Join(n.jail, sackd.LocalConf); n.conf == nil && n.daemon == nil && n.given == nil && exists(inJail) {
		n.slurm.Conf, n.conf = inJail, sackd.ReadConf(inJail)
	}
	if auth == "" && n.given == nil && n.conf != nil {
		n.munge = !isSlurmPlugin(n.conf.Value("AuthType"))
	}
}

func (n *node) controllers() []sackd.Address {
	if n.given != nil && !n.munge {
		return n.given
	}
	return n.conf.Controllers()
}

// findKey takes what the daemon would, or else what Slurm's own programs do.
func (n *node) findKey() {
	n.keyFile = sackd.NamedKey(n.SlurmKey, n.SlurmJWKS, n.sackd, n.getenv)
	if n.daemon != nil && n.daemon.Key.File != "" {
		theirs := n.daemon.Key.File
		n.keyFile = cmp.Or(n.keyFile, sackd.KeyFile{Path: theirs, JWKS: strings.HasSuffix(theirs, ".jwks")})
		n.keyOnTrial = n.keyFile.Path != theirs
		return
	}
	n.keyOnTrial = n.SlurmKey != "" || n.SlurmJWKS != ""
	if conf := n.getenv("SLURM_CONF"); conf != "" && n.given == nil {
		if beside := sackd.KeyIn(filepath.Dir(conf)); exists(beside.Path) {
			n.keyFile = cmp.Or(n.keyFile, beside)
		}
	}
	n.keyFile = cmp.Or(n.keyFile, sackd.KeyIn(sackd.ConfDir))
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
	return cmp.Or(authOption(info, "socket"), sackd.MungeSocket)
}
