// Package host runs on a worker, as root. It finds the machine under the pod,
// enters its namespaces on one thread, and runs a command or a shell there. On
// that machine it writes to the journal and starts transient units.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sagent/internal/hint"
)

// usualProcs are where a pod sees its host's processes: through a shared PID
// namespace, a volume, or the GPU driver container's root.
var usualProcs = []string{"/proc", "/host/proc", "/run/nvidia/driver/proc"}

// namespaces are a process's, as the kernel names them: "mnt:[4026531841]".
type namespaces struct{ mnt, net, ipc, pid, user string }

// firstPIDNamespace has the same number on every Linux.
const firstPIDNamespace = "pid:[4026531836]"

func readNamespaces(process string) (ns namespaces, err error) {
	for name, to := range map[string]*string{"mnt": &ns.mnt, "net": &ns.net, "ipc": &ns.ipc, "pid": &ns.pid} {
		if *to, err = os.Readlink(process + "/ns/" + name); err != nil {
			return ns, err
		}
	}
	ns.user, _ = os.Readlink(process + "/ns/user") // a kernel can be built without
	return ns, nil
}

// pod is this process's view of itself.
type pod struct {
	namespaces
	mapsUsers bool // it has a user namespace of its own
}

// candidate is the PID 1 of one /proc.
type candidate struct {
	namespaces
	proc     string
	err      error // from reading the namespaces
	holdsPod bool  // this process is in that /proc too
}

func readPod() (p pod, err error) {
	ids, err := os.ReadFile("/proc/self/uid_map")
	p.mapsUsers = err == nil && !slices.Equal(strings.Fields(string(ids)), []string{"0", "0", "4294967295"})
	p.namespaces, err = readNamespaces("/proc/self")
	return p, err
}

func readCandidate(proc string) candidate {
	c := candidate{proc: proc}
	var stat unix.Statfs_t
	if unix.Statfs(proc, &stat) != nil || stat.Type != unix.PROC_SUPER_MAGIC {
		c.err = fs.ErrNotExist
		return c
	}
	_, err := os.Readlink(proc + "/self")
	c.holdsPod = err == nil
	c.namespaces, c.err = readNamespaces(proc + "/1")
	return c
}

const mountAdvice = "set hostPID: true on the worker pod, or mount the host's /proc into it and pass --host-proc"

// refusal says why a candidate will not do. One with noAccess is the better
// explanation, since that candidate may be the host.
type refusal struct {
	error
	noAccess bool
}

func notTheHost(format, proc string) *refusal {
	return &refusal{hint.With(fmt.Errorf(format, proc), mountAdvice), false}
}

// judge returns nil if c is the machine under the pod.
func (p pod) judge(c candidate) *refusal {
	denied := errors.Is(c.err, fs.ErrPermission)
	switch {
	case denied && p.mapsUsers, c.err == nil && c.user != p.user:
		return &refusal{hint.With(errors.New("the pod has a user namespace of its own, in which root has no rights on the host"),
			"set hostUsers: true on the worker pod (in Soperator, enableHostUserNamespace)"), true}
	case denied:
		return &refusal{hint.With(fmt.Errorf("the pod may not look at %s/1", c.proc), capabilityAdvice), true}
	case c.err != nil:
		return notTheHost("no /proc is mounted at %s", c.proc)
	case c.pid == firstPIDNamespace:
		return nil
	// What is left is a container's PID 1. A host can be one, as in kind. But all
	// of a pod's processes share these two, also a jail's and the pause container's.
	case c.mnt == p.mnt, c.net == p.net && c.ipc == p.ipc:
		return notTheHost("%s shows only the pod's own processes", c.proc)
	case !c.holdsPod:
		return notTheHost("%s shows another container's processes", c.proc)
	}
	return nil
}

// choose returns the first candidate that is the host.
func (p pod) choose(candidates []candidate) (string, error) {
	var first, noAccess *refusal
	for _, c := range candidates {
		r := p.judge(c)
		if r == nil {
			return c.proc, nil
		}
		if first = cmp.Or(first, r); r.noAccess {
			noAccess = cmp.Or(noAccess, r)
		}
	}
	return "", cmp.Or(noAccess, first).error
}

// find returns the /proc whose PID 1 is the host's. It tries only proc, if that is set.
func find(proc string) (string, error) {
	p, err := readPod()
	if err != nil {
		return "", hint.With(err, "mount /proc in the pod")
	}
	places := usualProcs
	if proc != "" {
		places = []string{proc}
	}
	var candidates []candidate
	for _, place := range places {
		candidates = append(candidates, readCandidate(place))
	}
	return p.choose(candidates)
}
