package kube

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Policy is a NetworkPolicy's spec.
type Policy struct {
	Pods            selector `yaml:"podSelector"`
	Types           []string `yaml:"policyTypes"`
	Ingress, Egress []rule

	namespace string
}

type rule struct {
	From, To []peer
	Ports    []port
}

type peer struct {
	Pods       *selector `yaml:"podSelector"`
	Namespaces *selector `yaml:"namespaceSelector"`
	Block      *struct {
		CIDR   string
		Except []string
	} `yaml:"ipBlock"`
}

type port struct {
	Protocol string
	Port     int
	End      int `yaml:"endPort"`
}

type selector struct {
	Labels      map[string]string `yaml:"matchLabels"`
	Expressions []struct {
		Key, Operator string
		Values        []string
	} `yaml:"matchExpressions"`
}

func (s selector) matches(labels map[string]string) bool {
	for key, want := range s.Labels {
		if got, has := labels[key]; !has || got != want {
			return false
		}
	}
	for _, e := range s.Expressions {
		got, has := labels[e.Key]
		in := has && slices.Contains(e.Values, got)
		if !map[string]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[e.Operator] {
			return false
		}
	}
	return true
}

// Endpoint is a pod, as policies see it.
type Endpoint struct {
	Namespace string
	Labels    map[string]string
	Address   netip.Addr
}

// Firewall returns the nftables rules that enforce the policies on one pod
// among all, or "" if none selects it. As in Kubernetes, what no policy of a
// direction allows is dropped, and replies always pass.
func (r *Release) Firewall(pod Endpoint, all []Endpoint) string {
	var chains strings.Builder
	for _, d := range []struct{ kind, hook, device, side string }{{"Ingress", "input", "iif", "saddr"}, {"Egress", "output", "oif", "daddr"}} {
		var lines []string
		isolated := false
		for _, p := range r.Policies {
			if p.namespace != pod.Namespace || !p.Pods.matches(pod.Labels) || !slices.Contains(p.Types, d.kind) {
				continue
			}
			isolated = true
			for _, allowed := range map[string][]rule{"Ingress": p.Ingress, "Egress": p.Egress}[d.kind] {
				for _, who := range allowed.peers(d.side, p.namespace, all) {
					for _, where := range allowed.ports() {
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

// peers returns a match for each peer. A rule without any is for all.
func (r rule) peers(side, namespace string, all []Endpoint) (matches []string) {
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
			if p.selects(e, namespace) {
				matches = append(matches, fmt.Sprint("ip ", side, " ", e.Address))
			}
		}
	}
	return matches
}

func (p peer) selects(e Endpoint, namespace string) bool {
	inNamespace := e.Namespace == namespace
	if p.Namespaces != nil {
		inNamespace = p.Namespaces.matches(map[string]string{"kubernetes.io/metadata.name": e.Namespace})
	}
	return inNamespace && (p.Pods == nil || p.Pods.matches(e.Labels))
}

func (r rule) ports() (matches []string) {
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
