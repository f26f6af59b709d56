package status

import (
	"slices"

	"sagent/internal/paths"
)

// Volume is a mount that depends on a server, such as one of NFS or FUSE.
type Volume struct {
	Path   string `json:"path"`
	Type   string `json:"type"`
	Source string `json:"source"`
	// Stalled means that it does not answer.
	Stalled bool `json:"stalled"`
}

// Fault describes a volume that is stalled.
func (v Volume) Fault() Condition {
	return Condition{
		Message: "the volume at " + v.Path + " does not answer",
		Hint:    "check the server of " + v.Source + " (" + v.Type + ") and the network to it; the pod recovers by itself, unless the mount has gone stale",
	}
}

// Holds reports whether the way to one of these clean, absolute paths leads through the volume.
func (v Volume) Holds(files ...string) bool {
	return slices.ContainsFunc(files, func(file string) bool {
		_, below := paths.Below(v.Path, file)
		return below && file != ""
	})
}

// Stalled returns those of the volumes that do not answer.
func Stalled(volumes []Volume) []Volume {
	return slices.DeleteFunc(slices.Clone(volumes), func(v Volume) bool { return !v.Stalled })
}
