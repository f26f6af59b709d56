//go:build helm

package helm

import (
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"sagent/internal/devtool/kubespec"
)

// object has the fields that the tests read, of every kind.
type object struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		// Of a workload.
		Replicas       int
		ServiceName    string                `yaml:"serviceName"`
		UpdateStrategy struct{ Type string } `yaml:"updateStrategy"`
		Template       struct {
			Metadata metadata
			Spec     podSpec
		}
		// Of a Service.
		Type      string
		ClusterIP string `yaml:"clusterIP"`
		Ports     []port
		// Of a NetworkPolicy.
		kubespec.Policy `yaml:",inline"`
	}

	node *yaml.Node
}

type metadata struct {
	Name, Namespace     string
	Labels, Annotations map[string]string
}

type podSpec struct {
	Containers     []container
	InitContainers []container `yaml:"initContainers"`
	Tolerations    []toleration
	HostNetwork    bool `yaml:"hostNetwork"`
	GracePeriod    int  `yaml:"terminationGracePeriodSeconds"`
	Volumes        []struct {
		Name      string
		Secret    *projection
		ConfigMap *projection `yaml:"configMap"`
		Claim     struct {
			ClaimName string `yaml:"claimName"`
		} `yaml:"persistentVolumeClaim"`
	}
}

type projection struct {
	Name        string
	SecretName  string `yaml:"secretName"`
	DefaultMode int    `yaml:"defaultMode"`
	Items       []struct{ Key, Path string }
}

type container struct {
	Name, Image   string
	RestartPolicy string `yaml:"restartPolicy"`
	Command, Args []string
	Env           []struct{ Name, Value string }
	Ports         []port
	VolumeMounts  []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		SubPath   string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
	SecurityContext struct {
		Privileged   bool
		Capabilities struct{ Add, Drop []string }
		Seccomp      struct{ Type string } `yaml:"seccompProfile"`
		AppArmor     struct{ Type string } `yaml:"appArmorProfile"`
	} `yaml:"securityContext"`
}

type toleration struct{ Key, Operator, Effect string }

type port struct {
	Name, Protocol string
	Port           int
	ContainerPort  int    `yaml:"containerPort"`
	NodePort       int    `yaml:"nodePort"`
	TargetPort     string `yaml:"targetPort"`
}

func (o object) pod() podSpec { return o.Spec.Template.Spec }

func (o object) container() container { return o.pod().Containers[0] }

// field returns what is at a path of keys, in YAML's flow style, or "" if nothing is.
func (o object) field(t *testing.T, path ...string) string {
	t.Helper()
	node := o.node
	for _, key := range path {
		var fields map[string]yaml.Node
		if node.Kind == yaml.SequenceNode { // the first container, say
			node = node.Content[0]
		}
		check(t, node.Decode(&fields))
		next, ok := fields[key]
		if !ok {
			return ""
		}
		node = &next
	}
	text, err := yaml.Marshal(flow(*node))
	check(t, err)
	return string(text[:len(text)-1])
}

func flow(node yaml.Node) *yaml.Node {
	node.Style, node.LineComment, node.Content = 0, "", slices.Clone(node.Content)
	if node.Kind != yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	for i, child := range node.Content {
		node.Content[i] = flow(*child)
	}
	return &node
}
