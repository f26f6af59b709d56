package doctor

import (
	"errors"
	"testing"

	"sagent/internal/slurm"
)

func TestHomes(t *testing.T) {
	expect(t, []expectation{
		{homeFacts{dir: "/home"}.judge(), Skipped, "--run-job"},
		{homeFacts{dir: "/home", ephemeral: true}.judge(), Failed, "/home is on no volume"},
		{homeFacts{"/home/alice", true, ran(slurm.Trial{SeesHome: true}, nil)}.judge(), OK, "w0 has the same /home/alice"},
		{homeFacts{"/home/alice", false, ran(slurm.Trial{}, nil)}.judge(), Failed, "w0 does not have"},
		{homeFacts{"/home/alice", false, ran(slurm.Trial{HomeErr: errors.New("full")}, nil)}.judge(), Failed, "alice cannot write in /home/alice: full"},
		{homeFacts{"/home/alice", false, ran(slurm.Trial{}, slurm.ErrRefused)}.judge(), Skipped, "none ran"},
	})
}
