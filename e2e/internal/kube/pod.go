package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"sagent/internal/devtool/kubespec"
)

// Pod is a pod's template.
type Pod struct {
	Metadata Meta
	Spec     struct {
		InitContainers []Container `yaml:"initContainers"`
		Containers     []Container
		Volumes        []volume

		// These change nothing in a container of the lab.
		Token        bool   `yaml:"automountServiceAccountToken"`
		ServiceLinks bool   `yaml:"enableServiceLinks"`
		Grace        int    `yaml:"terminationGracePeriodSeconds"`
		Restart      string `yaml:"restartPolicy"`
	}
}

// Container is one of a pod's.
type Container struct {
	Name, Image   string
	Command, Args []string
	Env           []struct{ Name, Value string }
	Security      security `yaml:"securityContext"`
	Mounts        []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	// Restart is Always for an init container that goes on beside the others.
	Restart   string `yaml:"restartPolicy"`
	Readiness Probe  `yaml:"readinessProbe"`
	Liveness  Probe  `yaml:"livenessProbe"`

	// These change nothing in a container of the lab.
	Ports, Resources yaml.Node
	Pull             string `yaml:"imagePullPolicy"`
	Message          string `yaml:"terminationMessagePolicy"`
}

// security has no `privileged`, which the lab never grants.
type security struct {
	User         int   `yaml:"runAsUser"`
	Group        int   `yaml:"runAsGroup"`
	Escalation   *bool `yaml:"allowPrivilegeEscalation"`
	Capabilities struct{ Add, Drop []string }
	Seccomp      struct{ Type string } `yaml:"seccompProfile"`
	AppArmor     struct{ Type string } `yaml:"appArmorProfile"`
}

// Probe is an HTTP probe.
type Probe struct {
	Get struct {
		Path string
		Port int
	} `yaml:"httpGet"`
	Period   int `yaml:"periodSeconds"`
	Timeout  int `yaml:"timeoutSeconds"`
	Failures int `yaml:"failureThreshold"`
}

// Command asks the probe of a host, and fails unless it passes.
func (p Probe) Command(host string) string {
	return fmt.Sprintf("curl -fsS --max-time %d http://%s:%d%s", p.Timeout, host, p.Get.Port, p.Get.Path)
}

// Run returns Podman's flags and the arguments for one of the pod's containers.
// root is where the directory that Volumes fills is on this machine.
func (p Pod) Run(c Container, root string) (flags, args []string, err error) {
	if len(c.Command) == 0 || !slices.Equal(c.Security.Capabilities.Drop, []string{"ALL"}) {
		return nil, nil, errors.New("a container must name its command and drop all capabilities, or the runtime's defaults would count")
	}
	env := map[string]string{}
	for _, e := range c.Env {
		env[e.Name] = kubespec.Expand(e.Value, env)
		flags = append(flags, "--env", e.Name+"="+env[e.Name])
	}
	for _, word := range slices.Concat(c.Command, c.Args) {
		args = append(args, kubespec.Expand(word, env))
	}
	entrypoint, err := json.Marshal(args[:len(c.Command)])
	flags = slices.Concat(flags, c.Security.flags(), []string{"--entrypoint", string(entrypoint)})
	for _, m := range c.Mounts {
		i := slices.IndexFunc(p.Spec.Volumes, func(v volume) bool { return v.Name == m.Name })
		if i < 0 {
			return nil, nil, fmt.Errorf("%s mounts %s, which is no volume of the pod", c.Name, m.Name)
		}
		mount := path.Join(root, p.dirOf(p.Spec.Volumes[i])) + ":" + m.Path
		if m.ReadOnly {
			mount += ":ro"
		}
		flags = append(flags, "--volume", mount)
	}
	return flags, args[len(c.Command):], err
}

func (s security) flags() []string {
	flags := []string{"--user", fmt.Sprint(s.User, ":", s.Group), "--cap-drop", "ALL"}
	for _, name := range s.Capabilities.Add {
		flags = append(flags, "--cap-add", name)
	}
	if s.Escalation != nil && !*s.Escalation {
		flags = append(flags, "--security-opt", "no-new-privileges")
	}
	if s.Seccomp.Type == "Unconfined" {
		flags = append(flags, "--security-opt", "seccomp=unconfined")
	}
	if s.AppArmor.Type == "Unconfined" {
		flags = append(flags, "--security-opt", "apparmor=unconfined")
	}
	return flags
}
