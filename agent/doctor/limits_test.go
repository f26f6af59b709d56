package doctor

import (
	"testing"

	"sagent/agent/status"
)

func TestLimits(t *testing.T) {
	expect(t, []expectation{
		{judgeLimits(nil), Skipped, "no user limit"},
		{judgeLimits(&status.Limits{Cgroup: new("/users")}), OK, "/users"},
		{judgeLimits(&status.Limits{Error: new("they are off")}), Warning, "they are off\nrun the container privileged"},
		{judgeLimits(&status.Limits{Cgroup: new("/users"), Error: new("some are off"), Hint: new("set this")}), Warning, "some are off\nset this"},
	})
}
