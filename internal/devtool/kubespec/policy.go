package kubespec

import (
	"net/netip"
	"slices"
)

// Policy is a NetworkPolicy's spec.
type Policy struct {
	Pods            Selector `yaml:"podSelector"`
	Types           []string `yaml:"policyTypes"`
	Ingress, Egress []Rule
}

// Rule allows its peers on its ports. An empty list stands for all.
type Rule struct {
	From, To []Peer
	Ports    []Port
}

// Peer is some pods, or a block of addresses.
type Peer struct {
	Pods       *Selector `yaml:"podSelector"`
	Namespaces *Selector `yaml:"namespaceSelector"`
	Block      *struct {
		CIDR   string
		Except []string
	} `yaml:"ipBlock"`
}

// Port is one port or a range. Without a number, it is all of its protocol.
type Port struct {
	Protocol string
	Port     int
	End      int `yaml:"endPort"`
}

// Selector picks objects by their labels.
type Selector struct {
	Labels      map[string]string `yaml:"matchLabels"`
	Expressions []struct {
		Key, Operator string
		Values        []string
	} `yaml:"matchExpressions"`
}

func (s Selector) matches(labels map[string]string) bool {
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

// Endpoint is a pod, or without a namespace a machine, as policies see it.
type Endpoint struct {
	Namespace string
	Labels    map[string]string
	Address   netip.Addr
}

// Rules returns those of a direction, "Ingress" or "Egress", if a policy in namespace isolates pod in it.
func (p Policy) Rules(direction, namespace string, pod Endpoint) (rules []Rule, isolates bool) {
	if namespace != pod.Namespace || !p.Pods.matches(pod.Labels) || !slices.Contains(p.Types, direction) {
		return nil, false
	} else if direction == "Ingress" {
		return p.Ingress, true
	}
	return p.Egress, true
}

// Selects reports whether e is among the peers of a policy in namespace.
func (p Peer) Selects(e Endpoint, namespace string) bool {
	if p.Block != nil {
		has := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(e.Address) }
		return has(p.Block.CIDR) && !slices.ContainsFunc(p.Block.Except, has)
	}
	inNamespace := e.Namespace == namespace
	if p.Namespaces != nil {
		inNamespace = e.Namespace != "" && p.Namespaces.matches(map[string]string{"kubernetes.io/metadata.name": e.Namespace})
	}
	return inNamespace && (p.Pods == nil || p.Pods.matches(e.Labels))
}
