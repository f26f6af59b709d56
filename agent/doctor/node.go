package doctor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sagent/agent"
	"sagent/agent/internal/sackd"
	"sagent/agent/internal/slurmrpc"
	"sagent/agent/jail"
	"sagent/internal/shellwords"
	"sagent/internal/slurm"
)

const (
	slurmDir  = "/etc/slurm"
	localConf = slurmDir + "/slurm.conf"
	cacheConf = sackd.Cache + "/slurm.conf"
	// soperatorJail is looked at if no jail is named.
	soperatorJail = "/mnt/jail"
)

// node is this pod or machine. What more than one check needs is asked for
// once, and only when one of them does.
type node struct {
	Options
	ctx  context.Context
	root bool
	// inJail means that the daemon's files are out of sight.
	inJail bool
	// daemon is nil if none answers, and daemonErr then says why.
	daemon    *agent.Status
	daemonErr error
	// given are the controllers that sackd is told of, as opposed to those in the config.
	given []sackd.Address
	sackd sackd.Options
	conf  sackd.Conf
	slurm slurm.Cluster
	munge bool
	jail  string // "" without one

	scratch  func() (string, error)
	key      func() (sackd.Key, error)
	version  func() (slurmrpc.Version, error)
	contact  func() contact
	settings func() (slurm.Settings, error)
	workers  func() ([]slurm.Slurmd, error)
	sshd     func() sshdFacts
}

func newNode(ctx context.Context, opt Options) (*node, error) {
	n := &node{Options: opt, ctx: ctx, root: os.Geteuid() == 0}
	n.inJail, _ = jail.Filled("/") // a root that cannot be read is no jail
	if status, err := agent.QueryStatus(ctx); err == nil {
		n.daemon = &status
	} else {
		n.daemonErr = err
	}
	if err := n.findControllers(); err != nil {
		return nil, err
	}
	n.findJail()
	n.findConf()
	n.scratch = sync.OnceValues(makeScratch)
	n.key = sync.OnceValues(func() (sackd.Key, error) { return n.keyFile().Read() })
	n.version = sync.OnceValues(n.askVersion)
	n.contact = sync.OnceValue(n.makeContact)
	n.settings = sync.OnceValues(func() (slurm.Settings, error) { return ask(n, n.slurm.Settings) })
	n.workers = sync.OnceValues(n.sampleWorkers)
	n.sshd = sync.OnceValue(n.testSSHD)
	return n, nil
}

// ask runs one of Slurm's commands.
func ask[T any](n *node, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(n.ctx, commandLimit)
	defer cancel()
	return question(ctx)
}

// makeScratch prefers memory, since copies of the host keys go there.
func makeScratch() (dir string, err error) {
	for _, parent := range []string{"/dev/shm", os.TempDir()} {
		if dir, err = os.MkdirTemp(parent, "sagent-doctor-"); err == nil {
			break
		}
	}
	return dir, err
}

func (n *node) close() {
	if dir, err := n.scratch(); err == nil {
		_ = os.RemoveAll(dir)
	}
}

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
		return errors.New("cannot split SACKD_OPTIONS into words: " + err.Error())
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
		n.slurm.Conf = filepath.Join(n.jail, localConf)
	case n.daemon != nil:
		n.slurm.Conf = cacheConf
	}
	for _, path := range []string{cmp.Or(n.slurm.Conf, os.Getenv("SLURM_CONF"), localConf), cacheConf} {
		if n.conf = sackd.ReadConf(path); n.conf != nil {
			break
		}
	}
	// A worker whose slurmd runs in the jail may have no config outside it.
	if inJail := filepath.Join(n.jail, localConf); n.conf == nil && n.daemon == nil && n.given == nil && exists(inJail) {
		n.slurm.Conf, n.conf = inJail, sackd.ReadConf(inJail)
	}
	if auth == "" && n.given == nil && n.conf != nil {
		n.munge = n.conf.Value("AuthType") != "auth/slurm"
	}
}

func (n *node) controllers() []sackd.Address {
	if n.given != nil && !n.munge {
		return n.given
	}
	return n.conf.Controllers()
}

// keyFile follows the daemon's order: the nearest setting, and within one a JWKS.
func (n *node) keyFile() sackd.KeyFile {
	for _, pair := range [][2]string{
		{n.SlurmJWKS, n.SlurmKey}, {n.sackd.JWKSFile, n.sackd.KeyFile}, {n.getenv("SLURM_SACK_JWKS"), n.getenv("SLURM_SACK_KEY")},
	} {
		if path := cmp.Or(pair[0], pair[1]); path != "" {
			return sackd.KeyFile{Path: path, JWKS: pair[0] != ""}
		}
	}
	if n.daemon != nil && n.daemon.Key.File != "" {
		return sackd.KeyFile{Path: n.daemon.Key.File, JWKS: strings.HasSuffix(n.daemon.Key.File, ".jwks")}
	}
	if jwks := slurmDir + "/slurm.jwks"; exists(jwks) {
		return sackd.KeyFile{Path: jwks, JWKS: true}
	}
	return sackd.KeyFile{Path: slurmDir + "/slurm.key"}
}

// seesFiles reports whether the daemon's private files can be read from here.
func (n *node) seesFiles() bool { return !n.inJail && (n.root || n.daemon == nil) }

// awaitsJail reports whether the daemon has yet to start its programs.
func (n *node) awaitsJail() bool {
	return n.daemon != nil && n.daemon.Jail != nil && n.daemon.Jail.State != "ready"
}

// child returns nil if the daemon runs no such program.
func (n *node) child(name string) *agent.ChildStatus {
	if n.daemon != nil {
		if i := slices.IndexFunc(n.daemon.Children, func(c agent.ChildStatus) bool { return c.Name == name }); i >= 0 {
			return &n.daemon.Children[i]
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// findDaemon returns the path of a program that a PATH may well lack, or "".
func findDaemon(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, dir := range []string{"/usr/local/sbin", "/usr/sbin", "/sbin"} {
		if exists(dir + "/" + name) {
			return dir + "/" + name
		}
	}
	return ""
}

const asRoot = "run it as root, outside the jail: kubectl exec POD -- sagent doctor"
