package doctor

import (
	"testing"

	"sagent/internal/slurm"
)

// ran is a job of alice's.
func ran(found slurm.Trial, err error) testJob {
	found.Node = "w0"
	return testJob{&slurm.User{Name: "alice", UID: 10000}, found, err}
}

func TestIdentity(t *testing.T) {
	ids := slurm.Settings{AuthInfo: "ttl=60,use_client_ids"}
	both := slurm.Settings{AuthInfo: ids.AuthInfo, LaunchParameters: "enable_nss_slurm"}
	unknown := ran(slurm.Trial{}, slurm.ErrUnknownUser)
	expect(t, []expectation{
		{identityFacts{settings: both, own: true}.judge(), OK, "from this node"},
		{identityFacts{settings: ids}.judge(), OK, "from this node"},
		{identityFacts{settings: ids, own: true}.judge(), Warning, "add enable_nss_slurm"},
		{identityFacts{own: true}.judge(), Failed, "add use_client_ids"},
		{identityFacts{settings: slurm.Settings{AuthInfo: "USE_CLIENT_IDS"}, own: true}.judge(), Failed, "add use_client_ids"},
		{identityFacts{}.judge(), Skipped, "--run-job --user"},
		{identityFacts{settings: both, own: true, munge: true}.judge(), Skipped, "--run-job --user"},
		{identityFacts{job: ran(slurm.Trial{}, slurm.ErrNoRoom)}.judge(), Skipped, "none ran: no node is free"},
		{identityFacts{job: unknown}.judge(), Failed, "does not know alice (uid 10000)"},
		{identityFacts{job: unknown, munge: true}.judge(), Failed, "held\ngive the controller and the workers the same users"},
		{identityFacts{own: true, job: ran(slurm.Trial{User: "alice"}, nil)}.judge(), OK, "w0 knows that name"},
		{identityFacts{settings: both, job: ran(slurm.Trial{}, nil)}.judge(), Warning, "in jobs\non the workers, install"},
		{identityFacts{settings: both, job: ran(slurm.Trial{User: "bob"}, nil)}.judge(), Failed, "alice here but bob on w0"},
	})
}
