package agent

import (
	"fmt"
	"syscall"

	"sagent/agent/internal/sackd"
	"sagent/internal/hint"
	"sagent/userctl"
)

const lastSystemUID = 999

// slurmUser returns the account for sackd. Running it under the right uid is
// not enough: sackd and srun resolve SlurmUser by name, so the account itself
// must have the controller's uid.
func (d *daemon) slurmUser() (sackd.User, error) {
	p := d.plan
	if p.SlurmUID != nil && *p.SlurmUID == 0 {
		return sackd.User{Name: "root"}, nil
	}
	account, err := userctl.Lookup("/", p.SlurmUser)
	if err != nil {
		return sackd.User{}, hint.With(fmt.Errorf("cannot look up the Slurm user: %w", err), "check /etc/passwd and /etc/group with pwck and grpck")
	}
	uid, asked := p.keyOwner(), p.SlurmUID != nil
	if asked {
		uid = *p.SlurmUID
	} else if d.jail != nil {
		uid = d.jail.slurmUID
	}
	if uid > 0 && (account == nil || account.UID != uid) {
		switch changed, err := p.setUID(uid); {
		case err == nil:
			d.log.Info(fmt.Sprintf("gave the user %s the uid %d", p.SlurmUser, uid))
			account = changed
		case asked:
			return sackd.User{}, fmt.Errorf("cannot give the user %s the uid %d: %w", p.SlurmUser, uid, err)
		}
	}
	if account == nil {
		return sackd.User{}, hint.With(fmt.Errorf("the Slurm user %s is not in /etc/passwd", p.SlurmUser),
			"pass --slurm-uid with its uid on the controller, and the daemon creates it")
	}
	return sackd.User{Name: account.Name, UID: account.UID, GID: account.GID}, nil
}

func (p *plan) setUID(uid int) (*userctl.Account, error) {
	if !p.env.inContainer() {
		return nil, hint.With(fmt.Errorf("this is not a container, and %s may own files here", p.SlurmUser),
			fmt.Sprintf("run: usermod --uid %d %s", uid, p.SlurmUser))
	}
	return userctl.SetServiceUID("/", p.SlurmUser, uid)
}

// keyOwner returns the system uid that owns a key at Slurm's own path, or 0.
// Slurm wants that key to be root's or the Slurm user's, so whoever copied it
// there, as Slinky's init container does, has told us the controller's uid.
func (p *plan) keyOwner() int {
	var stat syscall.Stat_t
	path := p.sackd.KeyFile.Path
	if (path != sackd.LocalKey && path != sackd.LocalJWKS) || syscall.Stat(path, &stat) != nil || stat.Uid > lastSystemUID {
		return 0
	}
	return int(stat.Uid)
}
