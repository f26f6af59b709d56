package limits

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"sagent/agent/internal/environ"
	"sagent/agent/internal/helper"
	"sagent/agent/internal/rundir"
	"sagent/internal/atomicfile"
)

// PAMHelper is the name of the helper that sshd runs as a session opens.
const PAMHelper = "admit"

const (
	// hookFile tells the PAM hook what to do, and ownProgram is that hook.
	hookFile   = rundir.Dir + "/limits.json"
	ownProgram = rundir.Dir + "/sagent"
	sshdPAM    = "/etc/pam.d/sshd"
)

// sessionLimits is what each session gets.
type sessionLimits struct {
	Tree     *Tree // nil without a cgroup
	OOMScore int
}

func (l *UserLimits) installHook() error {
	// On a plain host that file is the host's own sshd's too.
	if l.config.NoSSHD || !l.Env.InContainer() {
		return nil
	}
	text, err := json.Marshal(sessionLimits{l.tree, sessionScore(*l.containerScore)})
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	return errors.Join(
		atomicfile.Write(hookFile, text, atomicfile.Options{Mode: 0o600, Volatile: true}),
		atomicfile.Symlink(l.jail.ForSSHD(self), ownProgram),
		addPAMHook(sshdPAM, helper.Argv(ownProgram, PAMHelper)...),
	)
}

// OpenSession is the PAM hook. Its parent is the sshd process from which the whole session descends.
func OpenSession([]string) error {
	env := environ.List(os.Environ())
	var session sessionLimits
	text, err := os.ReadFile(hookFile)
	if err == nil {
		err = json.Unmarshal(text, &session)
	}
	if err != nil {
		return err
	}
	raiseOOMScore(os.Getppid(), session.OOMScore)
	if session.Tree == nil {
		return nil
	}
	// No NSS without cgo, so run id(1).
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	text, err = exec.CommandContext(ctx, env.Find("id"), "-u", "--", env.Get("PAM_USER")).Output()
	if err != nil {
		return err
	}
	// Root gets no limits, so that it can repair the pod.
	uid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || uid == 0 {
		return err
	}
	return session.Tree.AddToCgroup(uid, os.Getppid())
}
