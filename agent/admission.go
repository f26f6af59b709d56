package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"sagent/agent/internal/limits"
	"sagent/internal/atomicfile"
)

const (
	// admissionFile tells the PAM hook what to do, and ownProgram is that hook.
	admissionFile = stateDir + "/limits.json"
	ownProgram    = stateDir + "/sagent"
	sshdPAM       = "/etc/pam.d/sshd"
)

// admission is what each session gets.
type admission struct {
	Tree     *limits.Tree // nil without a cgroup
	OOMScore int
}

func (l *userLimits) installHook(p *plan, j *mountedJail) error {
	// On a plain host that file is the host's own sshd's too.
	if p.NoSSHD || !p.env.inContainer() {
		return nil
	}
	text, err := json.Marshal(l.admission)
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	return errors.Join(
		atomicfile.Write(admissionFile, text, atomicfile.Options{Mode: 0o600, Volatile: true}),
		atomicfile.Symlink(j.forSSHD(self), ownProgram),
		limits.AddPAMHook(sshdPAM, helperArgv(ownProgram, helpAdmit)...),
	)
}

// admitSession is the PAM hook. Its parent is the process of sshd's from which the whole session descends.
func admitSession(env environment) error {
	var a admission
	text, err := os.ReadFile(admissionFile)
	if err == nil {
		err = json.Unmarshal(text, &a)
	}
	if err != nil {
		return err
	}
	limits.Expose(os.Getppid(), a.OOMScore)
	if a.Tree == nil {
		return nil
	}
	// A static binary cannot ask the directory itself.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	text, err = exec.CommandContext(ctx, env.find("id"), "-u", "--", env.get("PAM_USER")).Output()
	if err != nil {
		return err
	}
	// Root is left free to put things right.
	uid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || uid == 0 {
		return err
	}
	return a.Tree.Admit(uid, os.Getppid())
}
