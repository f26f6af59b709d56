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

// StalledAt returns a volume that does not answer, and through which the way to one of these clean, absolute paths leads. It is nil if there is none.
func StalledAt(volumes []Volume, files ...string) *Volume {
	for _, v := range Stalled(volumes) {
		for _, file := range files {
			if _, below := paths.Below(v.Path, file); below && file != "" {
				return &v
			}
		}
	}
	return nil
}

// Stalled returns those of the volumes that do not answer.
func Stalled(volumes []Volume) []Volume {
	return slices.DeleteFunc(slices.Clone(volumes), func(v Volume) bool { return !v.Stalled })
}
