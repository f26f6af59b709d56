package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"sagent/agent/status"
)

// enoughMemlock is far above the few MiB that container runtimes give, so a limit this high was chosen.
const enoughMemlock = 1 << 30

type memlockFacts struct {
	// limit is a session's soft limit, in bytes.
	limit uint64
	// assumed means that limit is sshd's, and that PAM may give sessions another.
	assumed bool
	// propagate and except are PropagateResourceLimits and PropagateResourceLimitsExcept.
	propagate, except string
}

func checkMemlock(n *node) Result {
	switch {
	case n.daemon == nil:
		return skipped("no sagent daemon lets people in here")
	case n.conf == nil:
		return skippedFor("there is no slurm.conf yet", errNoContact)
	}
	f := memlockFacts{propagate: n.conf.Value("PropagateResourceLimits"), except: n.conf.Value("PropagateResourceLimitsExcept")}
	pid := os.Getpid()
	if sshd := n.child("sshd"); sshd != nil && sshd.PID != nil && n.getenv("SSH_CONNECTION") == "" {
		pid, f.assumed = *sshd.PID, pamSetsMemlock()
		if i := slices.IndexFunc(n.daemon.Sessions, func(s status.Session) bool { return s.UID != 0 }); i >= 0 {
			pid, f.assumed = n.daemon.Sessions[i].PID, false
		}
	}
	process, err := procfs.NewProc(pid)
	var limits procfs.ProcLimits
	if err == nil {
		limits, err = process.Limits()
	}
	if err != nil {
		return unchecked("cannot read a session's limits: "+err.Error(), memlockInSession)
	}
	f.limit = limits.LockedMemory
	return f.judge()
}

const memlockInSession = "run `sagent doctor memlock` in a session"

func pamSetsMemlock() bool {
	files, _ := filepath.Glob("/etc/security/limits.d/*.conf") // the pattern is good
	return slices.ContainsFunc(append(files, "/etc/security/limits.conf"), func(file string) bool {
		text, _ := os.ReadFile(file) // without it, it sets nothing
		return regexp.MustCompile(`(?m)^[^#\n]*\smemlock\s`).Match(text)
	})
}

// inherited follows parse_rlimits of Slurm.
func (f memlockFacts) inherited() bool {
	lists := func(limits string) bool { return limits == "ALL" || strings.Contains(limits, "MEMLOCK") }
	if f.except != "" {
		return !lists(f.except)
	}
	return lists(cmp.Or(f.propagate, "ALL"))
}

func (f memlockFacts) judge() Result {
	switch {
	case !f.inherited():
		return ok("jobs get the workers' limit on locked memory")
	case f.assumed:
		return unchecked("PAM sets each session's limit on locked memory, and no user is logged in", memlockInSession)
	case f.limit >= enoughMemlock:
		return ok("sessions, and so their jobs, may lock enough memory")
	}
	change := "add MEMLOCK to PropagateResourceLimitsExcept"
	if f.except == "" && cmp.Or(f.propagate, "ALL") != "ALL" {
		change = "take MEMLOCK out of PropagateResourceLimits"
	}
	return warning(fmt.Sprintf("sessions may lock only %d KiB of memory, and their jobs inherit that, so MPI and NCCL can fail over RDMA", f.limit>>10),
		"in the controller's slurm.conf, "+change+", and run `scontrol reconfigure`")
}
