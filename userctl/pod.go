package userctl

import (
	"context"

	"sagent/userctl/internal/disk"
	"sagent/userctl/internal/journal"
)

// Pod is what a login pod's daemon says about its accounts. The zero value is a plain host.
type Pod struct {
	// IDs is the range that the admin has named for new users and groups.
	IDs IDRange `json:"id_range"`
}

func (m Manager) begin(ctx context.Context, root *disk.Dir) (*journal.Writer, error) {
	return journal.Begin(ctx, root)
}

func (d *draft) usePod(pod Pod) {
	if pod.IDs.IsSet() {
		d.policy.users = idRange{pod.IDs.First, pod.IDs.Last}
		d.policy.groups = d.policy.users
	}
}
