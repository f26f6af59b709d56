package jailmount

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"sagent/agent/internal/jailfs"
	"sagent/internal/hint"
	"sagent/userctl"
)

const (
	// privsepUser is the account without which sshd lets nobody in.
	privsepUser       = "sshd"
	checkJailAccounts = "check the jail's volume, and its account files with pwck"
)

// adoptAccounts gives the jail the service accounts that it lacks, and makes its accounts the container's.
func (h *holder) adoptAccounts() error {
	if h.WithSSHD && h.lacksPrivsepUser() {
		if err := h.addPrivsepUser(); err != nil {
			return err
		}
	}
	if err := h.addSlurmUser(); err != nil {
		if h.SlurmUser.UID != nil {
			return err
		}
		h.log(slog.LevelWarn, err)
	}
	if !h.InContainer {
		return nil
	}
	if err := jailfs.LinkAccounts("/", h.ns.Dir, h.ns.States()); err != nil {
		h.log(slog.LevelWarn, hint.With(fmt.Errorf("the container keeps accounts of its own, which cannot log in: %w", err),
			"create users with: sagent jail exec "+h.Dir+" -- createuser NAME"))
	}
	return nil
}

func (h *holder) lacksPrivsepUser() bool {
	account, _ := userctl.Lookup(h.ns.Dir, privsepUser) // adding it says what is wrong with the files
	return account == nil
}

func (h *holder) addPrivsepUser() error {
	if err := checkPasswd(h.ns.Dir, privsepUser); err != nil {
		return err
	}
	request := userctl.Request{Name: privsepUser, System: true, NoHome: true, WithoutDirectory: true}
	_, _, err := userctl.Manager{Root: h.ns.Dir}.Create(context.Background(), request)
	if err == nil || !h.lacksPrivsepUser() { // another pod may have been first
		return nil
	}
	return hint.With(errors.New("cannot add the user sshd to the jail: "+err.Error()), "add it there with: useradd --system --shell /usr/sbin/nologin sshd")
}

// addSlurmUser makes sure that Slurm's commands find SlurmUser in the jail.
func (h *holder) addSlurmUser() error {
	name := h.SlurmUser.Name
	uid, change, err := h.SlurmUser.InJail(h.ns.Dir)
	if err != nil {
		return hint.With(fmt.Errorf("cannot look up the Slurm user in the jail: %w", err), checkJailAccounts)
	}
	if change {
		if err := checkPasswd(h.ns.Dir, name); err != nil {
			return err
		}
		if _, err := userctl.SetServiceUID(h.ns.Dir, name, uid); err != nil {
			return fmt.Errorf("cannot give the jail's user %s the uid %d: %w", name, uid, err)
		}
		h.log(slog.LevelInfo, fmt.Errorf("gave the jail's user %s the uid %d", name, uid))
	}
	h.report.SlurmUID = uid
	return nil
}
