package kube

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"strings"

	"github.com/kballard/go-shellquote"
)

type volume struct {
	Name      string
	Empty     *struct{ Medium string } `yaml:"emptyDir"`
	Secret    *projection
	ConfigMap *projection `yaml:"configMap"`
	Claim     *struct {
		Name string `yaml:"claimName"`
	} `yaml:"persistentVolumeClaim"`
}

type projection struct {
	Name       string
	SecretName string `yaml:"secretName"`
	Mode       int    `yaml:"defaultMode"`
	Items      []item
}

type item struct{ Key, Path string }

// dirOf is a volume's place. A claim is the directory of its name, and outlives the pod.
func (p Pod) dirOf(v volume) string {
	if v.Claim != nil {
		return v.Claim.Name
	}
	return path.Join(p.OwnDir(), v.Name)
}

// Volumes returns a script that lays out the pod's volumes in its working
// directory, as root. As under a kubelet, any user may write to a new one, and
// a projected one changes by a rename, so the script also updates a running pod.
func (r *Release) Volumes(p Pod) (string, error) {
	var script strings.Builder
	for _, v := range p.Spec.Volumes {
		dir := shellquote.Join(p.dirOf(v))
		fmt.Fprintf(&script, "[ -d %[1]s ] || install -d -m 777 %[1]s\n", dir)
		source := cmp.Or(v.Secret, v.ConfigMap)
		if source == nil {
			continue
		}
		name := cmp.Or(source.Name, source.SecretName)
		data, exists := r.Files[name]
		if !exists {
			return "", fmt.Errorf("the volume %s needs %s, which does not exist", v.Name, name)
		}
		items := source.Items
		if items == nil {
			for key := range data {
				items = append(items, item{key, key})
			}
		}
		fmt.Fprintf(&script, "(cd %s; old=$(readlink ..data || true); new=$(mktemp -d ..XXXXXXXX); chmod 755 $new\n", dir)
		for _, i := range items {
			content, exists := data[i.Key]
			if !exists {
				return "", fmt.Errorf("the volume %s needs the key %s, which %s lacks", v.Name, i.Key, name)
			}
			fmt.Fprintf(&script, "echo %s | base64 -d | install -m %o /dev/stdin $new/%[3]s; [ -L %[3]s ] || ln -s ..data/%[3]s %[3]s\n",
				base64.StdEncoding.EncodeToString([]byte(content)), cmp.Or(source.Mode, 0o644), shellquote.Join(i.Path))
		}
		script.WriteString("ln -s $new ..data_tmp; mv -T ..data_tmp ..data; [ -z \"$old\" ] || rm -r \"$old\")\n")
	}
	return script.String(), nil
}

// Claim returns the name of the claim that the pod's first container has at a path, or "".
func (p Pod) Claim(at string) string {
	for _, m := range p.Spec.Containers[0].Mounts {
		for _, v := range p.Spec.Volumes {
			if m.Path == at && v.Name == m.Name && v.Claim != nil {
				return v.Claim.Name
			}
		}
	}
	return ""
}

// OwnDir holds the volumes that end with the pod.
func (p Pod) OwnDir() string { return path.Join("pods", p.Metadata.Name) }
