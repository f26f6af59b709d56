package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sagent/agent/internal/limits"
	"sagent/agent/internal/sackd"
	"sagent/internal/hint"
	"sagent/sshd"
)

const stateDir = "/run/sagent"

// plan is the settings, checked and with every default filled in.
type plan struct {
	Settings
	env      environment
	sackd    sackd.Config
	sshd     sshd.Source
	sssdArgs []string
	jail     *jailPlan // nil without one
	limits   limits.Limits

	internalFrom []netip.Prefix
}

// newPlan reads the key and changes nothing.
func newPlan(s Settings) (*plan, error) {
	p := &plan{Settings: s, env: s.Env}
	for _, step := range []func() error{p.settleOwn, p.validateState, p.settleSharing, p.settleSackd, p.settleJail, p.validateInternalFrom, p.settleSSHD} {
		if err := step(); err != nil {
			return nil, SettingError{err}
		}
	}
	var err error
	if p.Auth == AuthSlurm {
		p.sackd.Key, err = p.sackd.KeyFile.Read()
	}
	if err == nil && p.jail != nil {
		err = p.jail.check()
	}
	return p, err
}

func (a Auth) settle(otherwise Auth) (Auth, error) {
	// As slurm.conf spells it, too.
	switch settled := cmp.Or(Auth(strings.TrimPrefix(strings.ToLower(string(a)), "auth/")), otherwise); settled {
	case AuthSlurm, AuthMunge:
		return settled, nil
	}
	return "", hint.With(fmt.Errorf("bad --auth %q", a), "use slurm or munge, as AuthType in slurm.conf says")
}

// settleSharing checks what keeps a node usable for many people.
func (p *plan) settleSharing() (err error) {
	if p.Drain < 0 {
		return hint.With(fmt.Errorf("bad --drain %s", p.Drain), "use a positive duration, such as 10m")
	}
	if p.DrainJobs < 0 {
		return hint.With(fmt.Errorf("bad --drain-jobs %s", p.DrainJobs), "use a duration such as 1h, or 0 to wait for no job")
	}
	p.limits, err = limits.Parse(p.UserMemory, p.UserCPU, p.UserPIDs)
	return err
}

func (p *plan) settleOwn() error {
	p.SlurmUser, p.Grace = cmp.Or(p.SlurmUser, DefaultSlurmUser), cmp.Or(p.Grace, DefaultGrace)
	if p.ReadyWhen == "" && p.NoSSHD {
		p.ReadyWhen = ReadyWhenSlurm
	}
	switch p.ReadyWhen = cmp.Or(p.ReadyWhen, ReadyWhenSSHD); {
	case p.ReadyWhen != ReadyWhenSSHD && p.ReadyWhen != ReadyWhenSlurm:
		return hint.With(fmt.Errorf("bad --ready-when %q", p.ReadyWhen), "use sshd or slurm")
	case p.ReadyWhen == ReadyWhenSSHD && p.NoSSHD:
		return hint.With(errors.New("--ready-when sshd can never hold with --no-sshd"), "leave one of them out")
	case p.Grace < 0:
		return hint.With(fmt.Errorf("bad --grace %s", p.Grace), "use a positive duration, such as 25s")
	case p.SlurmUID != nil && (*p.SlurmUID < 0 || *p.SlurmUID >= math.MaxUint32):
		return hint.With(fmt.Errorf("bad --slurm-uid %d", *p.SlurmUID), "use what `id -u slurm` prints on the controller")
	case p.HealthAddr == "":
		return nil
	}
	_, port, err := net.SplitHostPort(p.HealthAddr)
	if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 {
		return hint.With(fmt.Errorf("bad --health-addr %q", p.HealthAddr), "write :PORT or HOST:PORT, such as :8080")
	}
	return nil
}

func (p *plan) settleSackd() (err error) {
	if p.Auth, err = p.Auth.settle(AuthSlurm); err != nil || p.Auth == AuthMunge {
		return err
	}
	words, err := p.env.words("SACKD_OPTIONS")
	if err != nil {
		return err
	}
	options, err := sackd.ParseOptions(slices.Concat(words, p.SackdArgs), p.env.get)
	if err != nil {
		return err
	}
	controllers, err := sackd.ParseControllers(
		cmp.Or(strings.Join(p.Controllers, ","), options.ConfServer, p.env.get("SLURM_CONF_SERVER")))
	if err != nil {
		return err
	}
	p.sackd = sackd.Config{
		Path: p.env.find("sackd"), Scontrol: p.env.find("scontrol"),
		Options: options, Controllers: controllers,
		KeyFile: cmp.Or(sackd.NamedKey(p.SlurmKey, p.SlurmJWKS, options, p.env.get), sackd.KeyIn(sackd.ConfDir)),
		Env:     p.env.forChildren(), StateDir: stateDir + "/sackd",
	}
	return nil
}

func (p *plan) settleSSHD() (err error) {
	if p.sssdArgs, err = p.env.words("SSSD_OPTIONS"); err != nil || p.NoSSHD {
		return err
	}
	words, err := p.env.words("SSHD_OPTIONS")
	if err != nil {
		return err
	}
	keyDir, err := filepath.Abs(cmp.Or(p.HostKeyDir, DefaultHostKeyDir))
	if p.jail != nil && p.HostKeyDir == "" {
		keyDir = jailHostKeys
	}
	p.sshd = sshd.NewSource(p.SSHDConfig, keyDir, slices.Concat(words, p.SSHDArgs)).WithProgram(p.env.find("sshd"))
	if exists(sssdConf) {
		p.sshd = p.sshd.WithKeysCommand(p.env.find("sss_ssh_authorizedkeys"))
	}
	return err
}

// warnings are settings that work, but hardly as meant.
func (p *plan) warnings() (all []string) {
	if p.Drain > 0 && p.NoSSHD {
		all = append(all, "--drain has no sessions to wait for with --no-sshd; --drain-jobs waits for srun and salloc")
	}
	if len(p.internalFrom) > 0 && p.NoSSHD {
		all = append(all, "--internal-from does nothing with --no-sshd; leave it out")
	}
	if p.Auth == AuthMunge {
		return all
	}
	if conf := p.env.get("SLURM_CONF"); conf != "" && !strings.HasPrefix(conf, sackd.RunDir+"/") {
		all = append(all, "SLURM_CONF is set, so Slurm commands that inherit it will not use the controller's config; unset it")
	} else if exists(sackd.LocalConf) && p.jail == nil {
		all = append(all, sackd.LocalConf+" exists, so Slurm commands will use it in place of the controller's config; remove it")
	}
	return all
}

// needPrograms fails before anything has started.
func (p *plan) needPrograms() error {
	if p.Auth == AuthSlurm && p.sackd.Path == "" {
		return hint.With(errors.New("sackd is not installed"),
			"install Slurm 23.11 or later with its sackd; on Debian 13 that is the package sackd")
	}
	if !p.NoSSHD && p.env.find("sshd") == "" {
		return hint.With(errors.New("sshd is not installed"), "install openssh-server, or pass --no-sshd")
	}
	if len(p.Command) > 0 && p.jail == nil && p.env.command(p.Command[0]) == "" {
		return notFound("the main command", p.Command[0])
	}
	return nil
}

func notFound(what, name string) error {
	return hint.With(fmt.Errorf("%s %q is not found or not executable", what, name),
		"give the program and each argument as a word of its own; no shell reads them")
}
