package doctor

import (
	"errors"
	"testing"

	"sagent/agent/internal/slurmauth"
	"sagent/agent/status"
)

func TestSackd(t *testing.T) {
	good, starting := met(status.OK), &status.Child{State: "starting"}
	expect(t, []expectation{
		{sackdFacts{contact: good, shadow: cacheConf}.judge(), OK, "commands work"},
		{sackdFacts{contact: met(status.Refused), commandErr: errors.New("no")}.judge(), OK, "it answers on"},
		{sackdFacts{silent: true}.judge(), Failed, "start `sagent daemon`"},
		{sackdFacts{silent: true, child: starting}.judge(), Failed, "until the controller accepts it"},
		{sackdFacts{silent: true, child: starting, contact: good}.judge(), Failed, "it is starting"},
		{sackdFacts{contact: met(status.UIDMismatch)}.judge(), Failed, "is uid-mismatch"},
		{sackdFacts{contact: good, shadow: slurmauth.LocalConf}.judge(), Failed, "in place of"},
		{sackdFacts{contact: good, otherKey: true}.judge(), Failed, "another key"},
		{sackdFacts{contact: good, stale: []string{"slurm.conf"}}.judge(), Failed, "slurm.conf differs"},
		{sackdFacts{contact: good, commandErr: errors.New("scontrol failed")}.judge(), Failed, "scontrol failed"},
		{sackdFacts{contact: good, user: "slurm(401)", userHere: "slurm(64030)"}.judge(), Failed, "--slurm-uid"},
	})
}
