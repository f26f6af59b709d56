//go:build helm

package helm

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"sagent/internal/devtool/kubespec"
)

const (
	nameLabel     = "app.kubernetes.io/name"
	instanceLabel = "app.kubernetes.io/instance"
	// policed is a login pod whose cluster is outside.
	policed = "networkPolicy: {enabled: true, nodesets: {cidrs: [10.2.0.0/16]}}"
)

// host is a pod, or a machine with an address.
type host struct{ namespace, name, instance, address string }

func hosts() map[string]host {
	return map[string]host{
		"login":      {"hpc", "login", "demo-login", ""},
		"controller": {"slurm", "slurmctld", "slurm", ""},
		"cpu":        {"slurm", "slurmd", "slurm-worker-cpu", ""},
		"gpu":        {"slurm", "slurmd", "slurm-worker-gpu", ""},
		"accounting": {"slurm", "slurmdbd", "slurm", ""},
		"restapi":    {"slurm", "slurmrestd", "slurm", ""},
		"operator":   {"slinky", "slurm-operator", "slurm-operator", ""},
		"webhook":    {"slinky", "slurm-operator-webhook", "slurm-operator", ""},
		"prometheus": {"monitoring", "prometheus", "main", ""},
		// Each differs from a worker in one way.
		"namesake":  {"other", "slurmd", "slurm-worker-gpu", ""},
		"otherSet":  {"slurm", "slurmd", "other", ""},
		"otherName": {"slurm", "other", "slurm-worker-gpu", ""},
	}
}

func (h host) endpoint() kubespec.Endpoint {
	address, _ := netip.ParseAddr(h.address) // no block has a pod's
	return kubespec.Endpoint{Namespace: h.namespace, Labels: map[string]string{nameLabel: h.name, instanceLabel: h.instance}, Address: address}
}

func ruleAllows(r kubespec.Rule, other host, namespace, protocol string, number int) bool {
	peers := slices.Concat(r.From, r.To)
	return (len(peers) == 0 || slices.ContainsFunc(peers, func(p kubespec.Peer) bool { return p.Selects(other.endpoint(), namespace) })) &&
		(len(r.Ports) == 0 || slices.ContainsFunc(r.Ports, func(p kubespec.Port) bool {
			return cmp.Or(p.Protocol, "TCP") == protocol && (p.Port == 0 || (p.Port <= number && number <= max(p.Port, p.End)))
		}))
}

// allows judges a connection as Kubernetes defines it: both ends' policies must agree.
func (m manifest) allows(from, to host, protocol string, number int) bool {
	passes := func(direction string, pod, other host) bool {
		isolated := false
		for _, policy := range m.all("NetworkPolicy") {
			rules, isolates := policy.Spec.Rules(direction, policy.Metadata.Namespace, pod.endpoint())
			isolated = isolated || isolates
			if slices.ContainsFunc(rules, func(r kubespec.Rule) bool { return ruleAllows(r, other, pod.namespace, protocol, number) }) {
				return true
			}
		}
		return !isolated
	}
	return passes("Egress", from, to) && passes("Ingress", to, from)
}

// open tries the ports that matter, and those beside them. An unknown name is an address.
func (m manifest) open(from, to string) string {
	find := func(name string) host { return cmp.Or(hosts()[name], host{address: name}) }
	var open []string
	tried := 0
	for _, protocol := range []string{"TCP", "UDP"} {
		for _, number := range []int{22, 53, 389, 443, 636, 3306, 6443, 6817, 6818, 6819, 6820, 6880, 7001, 7002, 7003, 7004, 7005, 8080, 9443, 60000, 60001, 63000, 63001} {
			if tried++; m.allows(find(from), find(to), protocol, number) {
				open = append(open, strings.TrimPrefix(fmt.Sprint(protocol, number), "TCP"))
			}
		}
	}
	switch {
	case len(open) == tried:
		return "all"
	case len(open) >= tried/2 && open[tried/2-1] == "63001":
		return strings.Join(append([]string{"TCP"}, open[tried/2:]...), " ")
	}
	return strings.Join(open, " ")
}

func (m manifest) hasFlows(flows map[string]string) {
	m.t.Helper()
	for flow, want := range flows {
		from, to, _ := strings.Cut(flow, " > ")
		equal(m.t, flow, m.open(from, to), want)
	}
}

// fenced gives every peer an address, so that no rule is for everybody.
const fenced = `
networkPolicy:
  allowInternet: false
  peers:
    users: [{ipBlock: {cidr: 10.9.0.1/32}}]
    dns: [{ipBlock: {cidr: 10.9.0.2/32}}]
    directory: [{ipBlock: {cidr: 10.9.0.3/32}}]
    database: [{ipBlock: {cidr: 10.9.0.4/32}}]
    kubernetesApi: [{ipBlock: {cidr: 10.9.0.5/32}}]`

func TestExactlySlurmsFlows(t *testing.T) {
	t.Parallel()
	const users, dns, directory, database, api = "10.9.0.1", "10.9.0.2", "10.9.0.3", "10.9.0.4", "10.9.0.5"
	guarded := []string{"login", "controller", "cpu", "gpu", "accounting", "restapi", "operator", "webhook"}
	want := map[string]string{}
	flow := func(from, to, ports string) {
		for f := range strings.FieldsSeq(from) {
			for t := range strings.FieldsSeq(to) {
				want[f+" > "+t] = ports
			}
		}
	}
	everyone := strings.Join(append(slices.Collect(maps.Keys(hosts())), users, dns, directory, database, api, "203.0.113.1"), " ")
	flow(everyone, strings.Join(guarded, " "), "")
	flow(strings.Join(guarded, " "), everyone, "")

	flow(users, "login", "22")
	flow(users+" operator", "restapi", "6820")
	flow("login cpu gpu accounting restapi controller prometheus", "controller", "6817")
	flow("login cpu gpu controller restapi", "accounting", "6819")
	flow("controller", "cpu gpu login", "6818 60001 63000")
	flow("cpu gpu", "cpu gpu", "all")
	flow("login", "cpu gpu", "22 6818 60001 63000")
	flow("cpu gpu", "login", "60001 63000")
	flow("accounting", database, "3306")
	flow("login cpu gpu", directory, "389 636")
	flow("operator webhook", api, "443 6443")
	flow(api, "webhook", "9443")
	flow("prometheus", "operator", "8080")
	flow("prometheus", "login", "6880")
	flow(strings.Join(guarded, " "), dns, "53 UDP53")

	m := renderEverything(t, fenced)
	m.hasFlows(want)
	m.hasFlows(map[string]string{"192.0.2.7 > controller": "6817", "gpu > 192.0.2.7": "60001 63000"})
	for _, policy := range m.all("NetworkPolicy") {
		equal(t, "types", policy.field(t, "spec", "policyTypes"), "[Ingress, Egress]")
	}
}

func TestOutsideCluster(t *testing.T) {
	t.Parallel()
	m := render(t, policed, fenced)
	equal(t, "policies", m.names("NetworkPolicy"), []string{"demo-login"})
	m.hasFlows(map[string]string{
		"login > 192.0.2.1": "6817", "192.0.2.1 > login": "TCP", "login > 192.0.2.2": "",
		"login > 10.2.3.4": "TCP", "10.2.3.4 > login": "TCP",
		"login > 10.9.0.3": "", // the directory, without sssd
	})
	if strings.Contains(m.text, "6819") {
		t.Error("there is a rule for accounting without accounting")
	}
	render(t, policed, "controller: {externalConfig: {host: 'fd00::1'}}").hasFlows(map[string]string{
		"login > fd00::1": "53 6817 UDP53", "203.0.113.1 > login": "22", "login > 203.0.113.1": "53 UDP53", "prometheus > login": "22",
	})
}

func TestInternetIsPublicAddressesOnly(t *testing.T) {
	t.Parallel()
	renderEverything(t, fenced, "networkPolicy: {allowInternet: true}").hasFlows(map[string]string{
		"login > 203.0.113.1": "all", "gpu > 2001:db8::1": "all", "controller > 203.0.113.1": "", "203.0.113.1 > login": "",
		"login > 10.0.0.1": "", "login > 172.16.0.1": "", "login > 192.168.0.1": "", "login > 169.254.0.1": "", "login > fd00::1": "",
	})
}

func TestEveryPortCanChange(t *testing.T) {
	t.Parallel()
	renderEverything(t, fenced, `
controller: {service: "ctl:7001"}
slurmdPort: 7002
loginsets: {login: {sshPort: 7003, sackdPort: 7004, healthPort: 7005}}
networkPolicy:
  srunPortRange: 63001-63001
  ports: {workerSsh: 7003, accounting: 7004, restapi: 7005, database: 7001, directory: 7002, dns: [7003, 7004], kubernetesApi: 7005, webhook: 7001, operatorMetrics: 7002}`,
	).hasFlows(map[string]string{
		"login > controller": "7001", "controller > gpu": "7002 63001", "controller > login": "7002 7004 63001", "10.9.0.1 > login": "7003",
		"prometheus > login": "7005", "login > gpu": "7002 7003 63001", "login > accounting": "7004", "operator > restapi": "7005",
		"accounting > 10.9.0.4": "7001", "login > 10.9.0.3": "7002", "gpu > 10.9.0.2": "7003 7004 UDP7003 UDP7004",
		"webhook > 10.9.0.5": "7005", "10.9.0.5 > webhook": "7001", "prometheus > operator": "7002",
	})
}

func TestSwitchesAtEachLevel(t *testing.T) {
	t.Parallel()
	const neighbours = "demo.accounting demo.controller demo.nodeset.slurm-worker-cpu demo.nodeset.slurm-worker-gpu demo.operator demo.restapi demo.webhook"
	for values, want := range map[string]string{
		"{}":                              "demo-edge demo-jailed demo-login " + neighbours,
		"networkPolicy: {enabled: false}": "",
		"{loginsetDefaults: {networkPolicy: {enabled: false}}, " + login("networkPolicy: {enabled: true}") + "}": "demo-login " + neighbours,
		`networkPolicy: {controller: {enabled: false}, accounting: {enabled: false}, restapi: {enabled: false}, operator: {enabled: false},
  webhook: {enabled: false}, nodesets: {enabled: false, instances: {slurm-worker-gpu: {enabled: true}}}}`: "demo-edge demo-jailed demo-login demo.nodeset.slurm-worker-gpu",
	} {
		equal(t, values, strings.Join(slices.Sorted(slices.Values(renderEverything(t, values).names("NetworkPolicy"))), " "), want)
	}
}

func TestExtraRulesAddUp(t *testing.T) {
	t.Parallel()
	rules := func(number int) string {
		return fmt.Sprintf("extraIngress: [{ports: [{port: %d}]}], extraEgress: [{ports: [{port: %[1]d, protocol: UDP}]}]", number)
	}
	m := renderEverything(t, fenced,
		"networkPolicy: {"+rules(7001)+", controller: {"+rules(7002)+"}, nodesets: {"+rules(7003)+", instances: {slurm-worker-gpu: {"+rules(7004)+"}}}}",
		"loginsetDefaults: {networkPolicy: {"+rules(7004)+"}}", login("networkPolicy: {"+rules(7005)+"}"))
	for name, ports := range map[string]string{
		"webhook": "7001", "controller": "7001 7002", "cpu": "7001 7003", "gpu": "7001 7003 7004", "login": "7001 7004 7005",
	} {
		m.hasFlows(map[string]string{"10.0.0.1 > " + name: ports, name + " > 10.0.0.1": strings.ReplaceAll(ports, "700", "UDP700")})
	}
}
