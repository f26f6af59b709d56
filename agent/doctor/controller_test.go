package doctor

import (
	"testing"

	"sagent/agent/internal/sackd"
)

func TestController(t *testing.T) {
	expect(t, []verdict{
		{met("").judge(), Failed, "--controller"},
		{met(sackd.OK).judge(), OK, "is ok"},
		{met(sackd.Refused).judge(), Failed, "is refused\nmend it"},
		{met(sackd.Standby).judge(), Failed, "is standby"},
		{met(sackd.KeyRejected).judge(), OK, "can be reached"},
		{met(sackd.NameNotFound).judge(), Skipped, "does not resolve"},
	})
}
