package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sagent/agent/internal/jailfs"
	"sagent/internal/hint"
	"sagent/userctl"
)

// adoptAccounts gives the jail the service accounts that it lacks, and makes its accounts the container's.
func (d *daemon) adoptAccounts(ctx context.Context, j *mountedJail) error {
	p := d.plan
	if !p.NoSSHD && lacksPrivsepUser() {
		if err := addPrivsepUser(ctx); errors.Is(err, errNoRoot) {
			return err
		} else if err != nil {
			return hint.With(fmt.Errorf("the jail lacks the user sshd: %w", err), "add it there with: useradd --system --shell /usr/sbin/nologin sshd")
		}
	}
	var err error
	if j.slurmUID, err = d.jailSlurmUID(); err != nil {
		if p.SlurmUID != nil {
			return err
		}
		d.log.Warn(err.Error(), "hint", hint.Of(err))
	}
	if !p.env.inContainer() {
		return nil
	}
	if err := jailfs.LinkAccounts("/", j.ns.Dir, j.ns.States()); err != nil {
		d.log.Warn("the container keeps accounts of its own, which cannot log in: "+err.Error(),
			"hint", "create users with: sagent jail exec "+j.given+" -- createuser NAME")
	}
	return nil
}

// privsepUser is the account without which sshd lets nobody in.
const privsepUser = "sshd"

func lacksPrivsepUser() bool {
	account, _ := userctl.Lookup(jailRoot, privsepUser) // adding it says what is wrong with the files
	return account == nil
}

var errNoRoot = hint.With(errors.New("the jail's /etc/passwd has no root, so the daemon leaves it alone"),
	"if nothing is writing it, restore it, as from /etc/passwd-")

// checkPasswd fails for a file that a redirection has emptied and not yet
// filled. Replacing that one would lose every account that is still to come.
func checkPasswd() error {
	if root, err := userctl.Lookup(jailRoot, "root"); err != nil || root != nil {
		return err
	}
	return errNoRoot
}

func addPrivsepUser(ctx context.Context) error {
	if err := checkPasswd(); err != nil {
		return err
	}
	_, err := userctl.Create(ctx, jailRoot, userctl.Request{Name: privsepUser, System: true, NoHome: true})
	if !lacksPrivsepUser() { // another pod may have been first
		return nil
	}
	return err
}

// jailSlurmUID makes sure that Slurm's commands find SlurmUser in the jail. Other
// pods share that account, so only --slurm-uid changes one that exists.
func (d *daemon) jailSlurmUID() (int, error) {
	p := d.plan
	if p.SlurmUID != nil && *p.SlurmUID == 0 {
		return 0, nil
	}
	account, err := userctl.Lookup(jailRoot, p.SlurmUser)
	if err != nil {
		return 0, fmt.Errorf("cannot look up the Slurm user in the jail: %w", err)
	}
	if account != nil && (p.SlurmUID == nil || *p.SlurmUID == account.UID) {
		return account.UID, nil
	}
	uid := p.keyOwner()
	if p.SlurmUID != nil {
		uid = *p.SlurmUID
	} else if own, _ := userctl.Lookup("/", p.SlurmUser); own != nil { // an image may have no accounts
		uid = cmp.Or(uid, own.UID)
	}
	if uid == 0 {
		return 0, nil
	}
	if err := checkPasswd(); err != nil {
		return 0, err
	}
	if _, err := userctl.SetServiceUID(jailRoot, p.SlurmUser, uid); err != nil {
		return 0, fmt.Errorf("cannot give the jail's user %s the uid %d: %w", p.SlurmUser, uid, err)
	}
	d.log.Info(fmt.Sprintf("gave the jail's user %s the uid %d", p.SlurmUser, uid))
	return uid, nil
}
