package doctor

import (
	"testing"

	"sagent/agent/status"
)

func TestController(t *testing.T) {
	expect(t, []expectation{
		{met("").judge(), Failed, "--controller"},
		{met(status.OK).judge(), OK, "is ok"},
		{met(status.Refused).judge(), Failed, "is refused\nfix it"},
		{met(status.Standby).judge(), Failed, "is standby"},
		{met(status.KeyRejected).judge(), OK, "can be reached"},
		{met(status.NameNotFound).judge(), Skipped, "does not resolve"},
	})
}
