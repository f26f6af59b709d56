package host

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"sagent/internal/hint"
)

func TestChoose(t *testing.T) {
	own := namespaces{"mnt:pod", "net:pod", "ipc:pod", "pid:pod", "user:first"}
	machine := namespaces{"mnt:host", "net:host", "ipc:host", firstPIDNamespace, "user:first"}
	with := func(ns namespaces, change func(*namespaces)) namespaces {
		change(&ns)
		return ns
	}
	kindNode := with(machine, func(ns *namespaces) { ns.pid = "pid:node" })
	ownProc, absent := candidate{own, "/proc", nil, true}, candidate{proc: "/host/proc", err: fs.ErrNotExist}
	driver := func(ns namespaces, holdsPod bool) []candidate {
		return []candidate{ownProc, absent, {ns, "/driver", nil, holdsPod}}
	}
	denied := []candidate{ownProc, {proc: "/driver", err: fs.ErrPermission}}
	for name, tc := range map[string]struct {
		pod        pod
		candidates []candidate
		want       string
	}{
		"hostPID":                {pod{own, false}, []candidate{{machine, "/proc", nil, true}, absent}, "/proc"},
		"the driver's root":      {pod{own, false}, driver(machine, true), "/driver"},
		"a node of kind":         {pod{own, false}, driver(kindNode, true), "/driver"},
		"no pod at all":          {pod{machine, false}, []candidate{{machine, "/proc", nil, true}}, "/proc"},
		"hostNetwork, hostIPC":   {pod{with(own, func(ns *namespaces) { ns.net, ns.ipc = machine.net, machine.ipc }), false}, driver(machine, true), "/driver"},
		"only the pod":           {pod{own, false}, []candidate{ownProc, absent}, "own processes; set hostPID: true"},
		"the pause container":    {pod{own, false}, []candidate{{with(own, func(ns *namespaces) { ns.mnt = "mnt:pause" }), "/proc", nil, true}}, "own processes"},
		"another pod":            {pod{own, false}, driver(kindNode, false)[2:], "another container's"},
		"no SYS_PTRACE":          {pod{own, false}, denied, "may not look at /driver/1; make the worker container privileged"},
		"a user namespace":       {pod{own, true}, denied, "set hostUsers: true"},
		"a readable other users": {pod{with(own, func(ns *namespaces) { ns.user = "user:pod" }), false}, driver(machine, true)[2:], "set hostUsers: true"},
	} {
		got, err := tc.pod.choose(tc.candidates)
		if err != nil {
			got = fmt.Sprintf("refused: %v; %s", err, hint.Of(err))
		}
		if (err == nil) != (tc.want[0] == '/') || !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
