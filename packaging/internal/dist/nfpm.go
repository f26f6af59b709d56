package dist

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sagent/internal/version"
	"sagent/packaging/internal/child"
)

// entry is one of nfpm's contents.
type entry struct {
	Src  string `yaml:"src,omitempty"`
	Dst  string `yaml:"dst"`
	Type string `yaml:"type,omitempty"`
	Info struct {
		Mode uint32 `yaml:"mode"`
	} `yaml:"file_info"`
}

// writePackage has nfpm make the .deb or .rpm at name, from packaging/nfpm.yaml and files.
func (p Plan) writePackage(ctx context.Context, name, arch string, files []file, work string) error {
	config, err := os.ReadFile("packaging/nfpm.yaml")
	if err != nil {
		return err
	}
	entries, err := stage(files, work)
	if err != nil {
		return err
	}
	contents, err := yaml.Marshal(struct{ Contents []entry }{entries})
	if err != nil {
		return err
	}
	configFile := filepath.Join(work, "nfpm.yaml")
	if err := os.WriteFile(configFile, fmt.Appendf(config, "\n%s", contents), 0o600); err != nil {
		return err
	}
	env := []string{"VERSION=" + version.Version, "ARCH=" + arch, "SOURCE_DATE_EPOCH=" + strconv.FormatInt(p.Date.Unix(), 10), "TZ=UTC"}
	cmd := child.Command(ctx, env, p.nfpm, "package", "--config", configFile, "--packager", strings.TrimPrefix(filepath.Ext(name), "."), "--target", name)
	cmd.Stdout = nil
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cannot make %s: nfpm: %w", filepath.Base(name), err)
	}
	return nil
}

// stage writes files where nfpm can read them.
func stage(files []file, work string) (entries []entry, err error) {
	// rpm removes only the directories that a package names.
	for _, dir := range []string{programDir, "/usr/share/sagent"} {
		e := entry{Dst: dir, Type: "dir"}
		e.Info.Mode = 0o755
		entries = append(entries, e)
	}
	for i, f := range files {
		e := entry{Src: f.target, Dst: f.path, Type: "symlink"}
		e.Info.Mode = 0o777
		if f.target == "" {
			e.Src, e.Type, e.Info.Mode = filepath.Join(work, strconv.Itoa(i)), "", uint32(f.mode)
			if err := os.WriteFile(e.Src, f.content, 0o600); err != nil {
				return nil, err
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}
