//go:build helm

package helm

import "testing"

// leastMUNGE is the smallest install for a cluster with MUNGE.
const leastMUNGE = "{munge: {keyRef: {name: munge-key}, slurmConfRef: {name: conf}}, image: {registry: registry.example.com/hpc}}"

func renderMUNGE(t *testing.T, values ...string) manifest {
	t.Helper()
	return renderWith(t, templateArgs("demo", chart), append([]string{leastMUNGE}, values...)...)
}

func TestMUNGE(t *testing.T) {
	t.Parallel()
	set := renderMUNGE(t, login("hostNetwork: true, homes: {existingClaim: homes}, initContainers: [{name: mine}]")).set("login")
	hasArgs(t, set, "--auth=munge")
	lacksFlags(t, set, "--controller", "--slurm-key", "--jail-bind")
	equal(t, "the config", mounted(t, set, "/etc/slurm"), "config conf 0644 []")
	equal(t, "the ports that the node reserves", set.container().Ports, []port{
		{Name: "ssh", Protocol: "TCP", ContainerPort: 2222}, {Name: "health", Protocol: "TCP", ContainerPort: 6880},
	})
	// An ordinary container would be stopped when the drain starts.
	munged := set.pod().InitContainers[0]
	equal(t, "the first init container", []string{munged.Name, munged.RestartPolicy}, []string{"munged", "Always"})
	equal(t, "the next", set.pod().InitContainers[1].Name, "mine")
}

func TestMUNGEInAJail(t *testing.T) {
	t.Parallel()
	hasArgs(t, renderMUNGE(t, filled).set("login"), "--jail-bind=/etc/slurm:/etc/slurm:ro")
	own := renderMUNGE(t, filled, "{munge: {slurmConfRef: {name: ''}}, jail: {existingClaim: theirs}}").set("login")
	lacksFlags(t, own, "--jail-bind")
	equal(t, "the config", mounted(t, own, "/etc/slurm"), "")
}

func TestMUNGEOpensNoPortForSackd(t *testing.T) {
	t.Parallel()
	m := renderMUNGE(t, `
controller: {externalConfig: {host: 192.0.2.1}}
networkPolicy: {enabled: true, srunPortRange: 60001-63000, nodesets: {cidrs: [10.2.0.0/16]}}`)
	contains(t, m.get("NetworkPolicy", "demo-login").field(t, "spec", "ingress"),
		"{from: [{ipBlock: {cidr: 192.0.2.1/32}}], ports: [{endPort: 63000, port: 60001, protocol: TCP}]}")
}
