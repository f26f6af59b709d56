package agent

import "cmp"

// Report is what Run would do.
type Report struct {
	// KeyFile is "" with MUNGE.
	KeyFile string
	KeySize int
	// SSHDConfig names the config that sshd would get; "" without sshd.
	SSHDConfig string
	// Commands are the command lines, in the order of starting.
	Commands [][]string
	Warnings []string
}

// Check validates the settings, the key and that the sshd config is readable.
// It writes nothing, runs nothing and needs neither Slurm nor a network.
func Check(s Settings) (Report, error) {
	p, err := newPlan(s)
	if err == nil {
		err = s.Users.check()
	}
	if err != nil {
		return Report{}, err
	}
	r := Report{KeyFile: p.sackd.KeyFile.Path, KeySize: p.sackd.Key.Size(), Warnings: p.warnings()}
	if p.jail != nil {
		for _, hook := range p.jail.hooks {
			r.Commands = append(r.Commands, []string{hook, p.jail.Dir})
		}
	}
	if p.Auth == AuthSlurm {
		r.Commands = append(r.Commands, p.sackd.Options.CommandLine(cmp.Or(p.sackd.Path, "/usr/sbin/sackd"), p.sackd.Controllers))
	}
	if exists(sssdConf) {
		r.Commands = append(r.Commands, p.sssdCommandLine(cmp.Or(p.env.find("sssd"), "/usr/sbin/sssd")))
	}
	if !p.NoSSHD {
		if r.SSHDConfig, err = p.sshd.Origin(); err != nil {
			return Report{}, err
		}
		r.Commands = append(r.Commands, p.sshd.CommandLine(cmp.Or(p.env.find("sshd"), "/usr/sbin/sshd"), sshdCurrent))
	}
	if len(p.Command) > 0 {
		r.Commands = append(r.Commands, p.Command)
	}
	return r, nil
}
