package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sagent/internal/devtool/kubespec"
)

// policy is a NetworkPolicy.
type policy struct {
	kubespec.Policy
	namespace string
}

// Firewall returns the nftables rules that enforce the policies on one pod
// among all, or "" if none selects it. As in Kubernetes, what no policy of a
// direction allows is dropped, and replies always pass.
func (r *Release) Firewall(pod kubespec.Endpoint, all []kubespec.Endpoint) string {
	var chains strings.Builder
	for _, d := range []struct{ kind, hook, device, side string }{{"Ingress", "input", "iif", "saddr"}, {"Egress", "output", "oif", "daddr"}} {
		var lines []string
		isolated := false
		for _, p := range r.policies {
			rules, isolates := p.Rules(d.kind, p.namespace, pod)
			isolated = isolated || isolates
			for _, allowed := range rules {
				for _, who := range peerMatches(allowed, d.side, p.namespace, all) {
					for _, where := range portMatches(allowed) {
						lines = append(lines, who+" "+where+" accept")
					}
				}
			}
		}
		if isolated {
			fmt.Fprintf(&chains, "chain %[1]s {\ntype filter hook %[1]s priority 0; policy drop;\n%s lo accept\nct state established,related accept\n%s\n}\n",
				d.hook, d.device, strings.Join(lines, "\n"))
		}
	}
	if chains.Len() == 0 {
		return ""
	}
	return "table inet policies {\n" + chains.String() + "}\n"
}

// peerMatches returns a match for each peer. A rule without any is for all.
func peerMatches(r kubespec.Rule, side, namespace string, all []kubespec.Endpoint) (matches []string) {
	peers := slices.Concat(r.From, r.To)
	if len(peers) == 0 {
		return []string{""}
	}
	for _, p := range peers {
		if p.Block != nil {
			field := "ip " + side
			if strings.Contains(p.Block.CIDR, ":") {
				field = "ip6 " + side
			}
			matches = append(matches, field+" "+strings.Join(append([]string{p.Block.CIDR}, p.Block.Except...), " "+field+" != "))
			continue
		}
		for _, e := range all {
			if p.Selects(e, namespace) {
				matches = append(matches, fmt.Sprint("ip ", side, " ", e.Address))
			}
		}
	}
	return matches
}

func portMatches(r kubespec.Rule) (matches []string) {
	if len(r.Ports) == 0 {
		return []string{""}
	}
	for _, p := range r.Ports {
		match := "meta l4proto " + strings.ToLower(cmp.Or(p.Protocol, "TCP"))
		if p.Port != 0 {
			match += fmt.Sprintf(" th dport >= %d th dport <= %d", p.Port, max(p.Port, p.End))
		}
		matches = append(matches, match)
	}
	return matches
}
