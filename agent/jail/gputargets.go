package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/agent/internal/jailfs"
	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
)

const (
	// gpuFlag tells Soperator's login pods that a worker has made the mount targets.
	gpuFlag = "etc/gpu_libs_installed.flag"
	// smallestLibrary is more than a mount target has, and far less than a library.
	smallestLibrary = 64
)

func (p *population) maintain() error {
	if err := p.clearGPUTargets(); err != nil {
		return err
	}
	return p.writeMarker()
}

func (p *population) writeMarker() error {
	if found, err := jailfs.Has(p.To, jailfs.Marker); found || err != nil {
		return err
	}
	if p.DryRun {
		p.changed("add", jailfs.Marker)
		return nil
	}
	at, err := securejoin.SecureJoin(p.To, jailfs.Marker)
	if err == nil {
		_, err = atomicfile.MakeDirs(filepath.Dir(at))
	}
	if err != nil {
		return err
	}
	return atomicfile.Write(at, []byte(time.Now().Format(time.RFC3339)+"\n"), atomicfile.Options{Mode: 0o644})
}

// clearGPUTargets removes the files that the last cluster mounted its driver's libraries on.
func (p *population) clearGPUTargets() error {
	if !p.ClearGPUMounts {
		return nil
	}
	flag, err := resolveParent(p.To, gpuFlag)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(flag); err == nil {
		if err := p.removeTarget(flag); err != nil {
			return err
		}
	}
	for _, at := range p.gpuTargets() {
		// A cluster can start with one too many.
		if err := p.removeTarget(at); err != nil {
			p.warn(fmt.Sprintf("cannot remove the old mount target %v; remove it by hand if a GPU library fails to load", textfile.Plain(err)))
		}
	}
	return nil
}

func (p *population) gpuTargets() (found []string) {
	for _, name := range []string{"lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"} {
		dir, _ := securejoin.SecureJoin(p.To, name) // a jail has only some of these
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if library, _ := path.Match("lib*.so.*", entry.Name()); !library || !entry.Type().IsRegular() {
				continue
			}
			if info, err := entry.Info(); err == nil && info.Size() < smallestLibrary {
				found = append(found, filepath.Join(dir, entry.Name()))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found) // lib is often a link to usr/lib
}

func (p *population) removeTarget(at string) error {
	if !p.DryRun {
		if err := os.Remove(at); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	name, err := filepath.Rel(p.To, at)
	p.changed("remove", name)
	return err
}
