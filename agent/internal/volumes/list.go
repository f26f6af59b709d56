// Package volumes finds out which network volumes do not answer. It reads the
// mount table, and calls statfs(2), which such a volume answers from its server.
package volumes

import (
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"sagent/agent/status"
)

// maxGroups bounds the threads that can hang.
const maxGroups = 32

// Group is the mounts of one file system, which answer or stall together.
type Group []status.Volume

// List returns this process's network volumes, and touches none of them.
func List() ([]Group, error) {
	table, err := mountinfo.GetMounts(nil)
	return groupsIn(table), err
}

func groupsIn(table []*mountinfo.Info) (groups []Group) {
	byID, onTop := map[int]*mountinfo.Info{}, map[string]*mountinfo.Info{}
	for _, m := range table {
		byID[m.ID], onTop[m.Mountpoint] = m, m
	}
	byDevice := map[[2]int]int{}
	for _, m := range table {
		// Asking an automounted volume would keep it from expiring.
		if parent := byID[m.Parent]; !hasServer(m.FSType) || onTop[m.Mountpoint] != m || parent != nil && parent.FSType == "autofs" {
			continue
		}
		volume, device := status.Volume{Path: m.Mountpoint, Type: m.FSType, Source: m.Source}, [2]int{m.Major, m.Minor}
		if i, known := byDevice[device]; known {
			groups[i] = append(groups[i], volume)
		} else if len(groups) < maxGroups {
			byDevice[device], groups = len(groups), append(groups, Group{volume})
		}
	}
	return groups
}

func hasServer(fsType string) bool {
	// These are parts of the container itself.
	if fsType == "fuse.lxcfs" || fsType == "fuse.fuse-overlayfs" {
		return false
	}
	family, _, _ := strings.Cut(fsType, ".")
	return slices.Contains([]string{
		"nfs", "nfs4", "fuse", "virtiofs", "9p", "cifs", "smb3", "ceph", "lustre", "gpfs", "beegfs", "wekafs", "panfs", "pvfs2", "afs",
	}, family)
}

// paths has one mount point of each group.
func paths(groups []Group) (all []string) {
	for _, g := range groups {
		all = append(all, g[0].Path)
	}
	return all
}

// mark lists the volumes, given the mount points from paths that do not answer.
func mark(groups []Group, stalled []string) []status.Volume {
	all := []status.Volume{}
	for _, g := range groups {
		for _, v := range g {
			v.Stalled = slices.Contains(stalled, g[0].Path)
			all = append(all, v)
		}
	}
	return all
}
