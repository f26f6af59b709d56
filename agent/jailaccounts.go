package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
	"sagent/userctl"
)

// adoptAccounts gives the jail the service accounts that it lacks, and makes its accounts the container's.
func (d *daemon) adoptAccounts(ctx context.Context, j *mountedJail) error {
	p := d.plan
	if !p.NoSSHD && lacksPrivsepUser() {
		if err := d.addPrivsepUser(ctx); err != nil {
			return err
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

const (
	// privsepUser is the account without which sshd lets nobody in.
	privsepUser       = "sshd"
	checkJailAccounts = "check the jail's volume, and its account files with pwck"
)

func lacksPrivsepUser() bool {
	account, _ := userctl.Lookup(jailRoot, privsepUser) // adding it says what is wrong with the files
	return account == nil
}

// addPrivsepUser uses a helper, since choosing a uid runs getent, and the reaper would take its status.
func (d *daemon) addPrivsepUser(ctx context.Context) error {
	if err := checkPasswd(privsepUser); err != nil {
		return err
	}
	output, err := d.reaper.Output(ctx, supervise.Command{
		Path: ownExecutable, Argv: helperArgv("sagent", helpPrivsep), Env: d.plan.env.forChildren(), Dir: "/",
	})
	if err == nil || !lacksPrivsepUser() { // another pod may have been first
		return nil
	}
	var said userRun
	said.readComplaints(strings.NewReader(output), "")
	return hint.With(errors.New("cannot add the user sshd to the jail: "+cmp.Or(said.failure, err.Error())),
		"add it there with: useradd --system --shell /usr/sbin/nologin sshd")
}

func createPrivsepUser() error {
	request := userctl.Request{Name: privsepUser, System: true, NoHome: true, WithoutDirectory: true}
	_, _, err := userctl.Manager{Root: jailRoot}.Create(context.Background(), request)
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
		return 0, hint.With(fmt.Errorf("cannot look up the Slurm user in the jail: %w", err), checkJailAccounts)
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
	if err := checkPasswd(p.SlurmUser); err != nil {
		return 0, err
	}
	if _, err := userctl.SetServiceUID(jailRoot, p.SlurmUser, uid); err != nil {
		return 0, fmt.Errorf("cannot give the jail's user %s the uid %d: %w", p.SlurmUser, uid, err)
	}
	d.log.Info(fmt.Sprintf("gave the jail's user %s the uid %d", p.SlurmUser, uid))
	return uid, nil
}
