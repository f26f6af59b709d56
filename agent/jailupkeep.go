package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"sagent/internal/hint"
)

const (
	mendInterval = time.Second
	// thoroughInterval is how often the jail is looked at although it seems unchanged.
	thoroughInterval = 30 * time.Second
)

// jailUpkeep undoes what other pods, and admins in the jail, do to what
// sessions need. What fails in one round is tried again in a later one.
type jailUpkeep struct {
	*daemon
	logged map[string]string // the fault of each mount that is missing

	stamp     int64
	stampedAt time.Time
	// lackedUser means that sshd's user was missing in the last round.
	lackedUser bool
}

func (d *daemon) keepJail(ctx context.Context) {
	u := jailUpkeep{daemon: d, logged: map[string]string{}}
	every(ctx, mendInterval, func() {
		if u.mendMounts(); d.jail.view != nil {
			u.mendForSSHD(ctx)
		}
	})
}

func (u *jailUpkeep) mendMounts() {
	if mended := u.jail.ns.Mend(); len(mended) > 0 {
		u.log.Warn("mounted again what was missing in the jail: " + strings.Join(mended, ", "))
	}
	for _, m := range u.jail.ns.States() {
		if m.Err == nil {
			delete(u.logged, m.Target)
		} else if u.logged[m.Target] != m.Err.Error() {
			u.logged[m.Target] = m.Err.Error()
			u.log.Error(m.Err.Error(), "hint", hint.Of(m.Err))
		}
	}
}

func (u *jailUpkeep) mendForSSHD(ctx context.Context) {
	// Sessions share /run, and sshd looks for this directory at each connection.
	_ = makePrivsepDir()
	// Unpacking an archive at / gives the top the archive's owner and mode.
	if top := u.jail.ns.Dir; checkTop(top) != nil && os.Chown(top, 0, -1) == nil && closeTop(top) == nil {
		u.log.Warn("gave the jail's top directory back to root, with mode 0755, since sshd would refuse every login")
	}
	stamp := u.jail.view.Stamp()
	if stamp == u.stamp && !u.lackedUser && time.Since(u.stampedAt) < thoroughInterval {
		return
	}
	u.stamp, u.stampedAt = stamp, time.Now()
	// A new directory may hold homes.
	_ = u.jail.view.Update()
	u.mendPrivsepUser(ctx)
}

// mendPrivsepUser undoes a purge of openssh-server in the jail. It takes two
// rounds, so that a file which an editor is still writing is left alone.
func (u *jailUpkeep) mendPrivsepUser(ctx context.Context) {
	lacks, fault := lacksPrivsepUser(), ""
	if lacks && u.lackedUser {
		if err := u.addPrivsepUser(ctx); err != nil {
			fault = "nobody can log in, since the jail lacks the user sshd: " + err.Error()
			if old := u.jail.accountFault.Load(); old == nil || *old != fault {
				u.log.Error(fault, "hint", hint.Of(err))
			}
		}
	}
	u.jail.accountFault.Store(orNull(fault))
	u.lackedUser = lacks
}

var errTopMode = errors.New("its mode is not 0755")

// checkTop says why sshd would refuse dir as a chroot, and so every login.
func checkTop(dir string) error {
	var stat syscall.Stat_t
	switch err := syscall.Stat(dir, &stat); {
	case err != nil:
		return err
	case stat.Uid != 0:
		return fmt.Errorf("it belongs to uid %d", stat.Uid)
	case stat.Mode&0o077 != 0o055:
		return errTopMode
	}
	return nil
}

// closeTop mends the mode. Another owner may mean that this is the wrong volume.
func closeTop(dir string) error {
	err := checkTop(dir)
	if errors.Is(err, errTopMode) {
		err = syscall.Chmod(dir, 0o755)
	}
	if err != nil {
		return hint.With(fmt.Errorf("sshd cannot use the jail %s: %w", dir, err), "give its top directory to root, with mode 0755")
	}
	return nil
}
