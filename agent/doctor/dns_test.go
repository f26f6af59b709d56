package doctor

import (
	"testing"

	"sagent/agent/status"
)

func TestDNS(t *testing.T) {
	unknown, found := met(status.NameNotFound).Condition, lookup{name: "ctl"}
	expect(t, []expectation{
		{lookups{}.judge(), Skipped, "no name"},
		{lookups{found, {name: "w", role: worker}}.judge(), OK, "ctl, w"},
		{lookups{found, {"backup", givenController, unknown}}.judge(), Failed, "is name-not-found"},
		{lookups{found, {"inner", configuredController, unknown}}.judge(), Failed, "slurm.conf names the controller inner"},
		{lookups{{"inner", configuredController, met(status.DNSFailed).Condition}}.judge(), Failed, "is dns-failed"},
		{lookups{found, {"w", worker, unknown}}.judge(), Failed, "search domains"},
	})
}
