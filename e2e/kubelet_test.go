//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"

	"sagent/e2e/internal/kube"
	"sagent/e2e/lab"
	"sagent/internal/devtool/kubespec"
)

// chartNamespace has the chart's release, and Slinky's pods beside it.
const chartNamespace = "slurm"

// release is the chart, rendered for a cluster. The test plays the kubelet.
type release struct {
	cluster
	*kube.Release
}

func (c cluster) render(values string) release {
	c.t.Helper()
	return c.renderChart("packaging/helm/sagent", values)
}

func (c cluster) renderChart(chart, values string) release {
	c.t.Helper()
	r, err := kube.Render(c.t.Context(), theLab.Repo, chartNamespace, values, "hpc", chart)
	check(c.t, err)
	key, err := os.ReadFile(c.Path("secret", "slurm.key"))
	check(c.t, err)
	r.Files["mirrored"] = map[string]string{"cluster.key": string(key), "jwt.key": "not for the pod"}
	r.Files["worker-ssh"] = map[string]string{"ssh-privatekey": c.laptop.sh("cat /shared/etc/worker_key") + "\n"}
	return release{c, r}
}

// project lays out a pod's volumes in /shared, or brings them up to date.
func (r release) project(pod kube.Pod) {
	r.t.Helper()
	script, err := r.Volumes(pod)
	check(r.t, err)
	r.laptop.sh("cd /shared\n" + script)
}

// run starts a pod's container, after its init containers. The name service has it under name, and never under its host name.
func (r release) run(name string, pod kube.Pod) node {
	r.t.Helper()
	r.project(pod)
	for _, init := range pod.Spec.InitContainers {
		n := r.container(init.Name, pod, init)
		if init.Restart != "Always" {
			n.exits(0)
			check(r.t, n.Remove(r.t.Context()))
		}
	}
	return r.container(name, pod, pod.Spec.Containers[0])
}

func (r release) container(name string, pod kube.Pod, c kube.Container) node {
	r.t.Helper()
	shared, err := r.SharedDir(r.t.Context())
	check(r.t, err)
	flags, args, err := pod.Run(c, shared)
	check(r.t, err)
	repository, _, _ := strings.Cut(filepath.Base(c.Image), ":")
	image := map[string]string{"login": theLab.LoginImage, "jail": theLab.JailImage}[repository]
	if image == "" {
		r.t.Fatalf("the lab has no image for %s", c.Image)
	}
	return r.adopt(r.Start(r.t.Context(), lab.Spec{Name: name, Hostname: pod.Metadata.Name, Image: image, Flags: flags, Command: args}))
}

// login starts the first login pod, and returns once it passes its probes.
func (r release) login() node {
	r.t.Helper()
	login := r.run("login", r.Logins[0])
	r.laptop.await(r.probes(login))
	return login
}

// probes fails unless a login pod is ready and alive.
func (r release) probes(login node) string {
	c := r.Logins[0].Spec.Containers[0]
	return c.Readiness.Command(login.Name) + " && " + c.Liveness.Command(login.Name)
}

// remove waits for a pod that was told to stop, and leaves only its claims.
func (r release) remove(n node, pod kube.Pod) {
	r.t.Helper()
	n.exits(0)
	check(r.t, n.Remove(r.t.Context()))
	r.laptop.sh("rm -r /shared/" + pod.OwnDir())
}

// shareHomes gives the workers the pods' homes.
func (r release) shareHomes() {
	r.t.Helper()
	r.project(r.Logins[0])
	r.laptop.sh("rmdir /shared/home; ln -s " + r.Logins[0].Claim("/home") + " /shared/home")
}

// enforce puts the rendered policies in force, with the labels that Slinky gives
// its pods. The laptop is the name server, and a user from anywhere.
func (r release) enforce(login, controller node, workers []node) {
	r.t.Helper()
	slinky := func(name, instance string) map[string]string {
		return map[string]string{"app.kubernetes.io/name": name, "app.kubernetes.io/instance": instance}
	}
	nodes := []node{login, controller, workers[0], workers[1]}
	pods := []kubespec.Endpoint{
		{Namespace: chartNamespace, Labels: r.Logins[0].Metadata.Labels, Address: login.Address},
		{Namespace: chartNamespace, Labels: slinky("slurmctld", "slurm"), Address: controller.Address},
		{Namespace: chartNamespace, Labels: slinky("slurmd", "slurm-worker-a"), Address: workers[0].Address},
		{Namespace: chartNamespace, Labels: slinky("slurmd", "slurm-worker-b"), Address: workers[1].Address},
		{Namespace: "kube-system", Labels: map[string]string{"k8s-app": "kube-dns"}, Address: r.laptop.Address},
	}
	for i, n := range nodes {
		check(r.t, r.InNetworkOf(r.t.Context(), n.Node, "nft", "flush ruleset\n"+r.Firewall(pods[i], pods)))
	}
}
