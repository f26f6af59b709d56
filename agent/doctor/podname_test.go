package doctor

import (
	"slices"
	"testing"
)

func TestPodName(t *testing.T) {
	const service = "login-0.slurm.svc.cluster.local"
	expect(t, []expectation{
		{podNameFacts{}.judge(), OK, "an address"},
		{podNameFacts{name: "login-0", inContainer: true}.judge(), Failed, "login-0, which is not in DNS"},
		{podNameFacts{name: "head"}.judge(), Warning, "/etc/hosts"},
		{podNameFacts{name: "head", found: "head.example.com"}.judge(), OK, "as head.example.com"},
		{podNameFacts{name: "login-0", found: service, controller: "ctl-0.ctl.slurm.svc.cluster.local"}.judge(), OK, service},
		{podNameFacts{name: "login-0", found: service, controller: "ctl.old-slurm.svc.cluster.local"}.judge(), Warning, "this namespace"},
		{podNameFacts{name: "login-0", found: service, controller: "slurm.example.com"}.judge(), Warning, "this namespace"},
	})
}

func TestTheLastSearchListCounts(t *testing.T) {
	got := searchDomains("domain old\n# search none\nsearch\ta.example b.example\r\nnameserver 192.0.2.1\n")
	if !slices.Equal(got, []string{"a.example", "b.example"}) {
		t.Errorf("got %q", got)
	}
}
