package jail

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sagent/internal/hint"
)

// checkCapabilities refuses a root that a pod's securityContext has left too
// little. Its copy would get wrong owners or lose setgid bits, and still count as filled.
func (p *population) checkCapabilities() error {
	var lacking []string
	for _, c := range []struct {
		bit  uint
		name string
	}{{unix.CAP_CHOWN, "CHOWN"}, {unix.CAP_DAC_OVERRIDE, "DAC_OVERRIDE"}, {unix.CAP_FOWNER, "FOWNER"}, {unix.CAP_FSETID, "FSETID"}} {
		if rootLacks(c.bit) {
			lacking = append(lacking, c.name)
		}
	}
	if len(lacking) == 0 || p.DryRun {
		return nil
	}
	return hint.With(fmt.Errorf("cannot copy owners and modes to %s: this container lacks the capabilities %s", p.To, strings.Join(lacking, ", ")),
		"add those to its securityContext.capabilities, and SETFCAP for programs such as ping")
}

// adviseCapability ends a warning for which the volume may not be to blame.
func adviseCapability(bit uint, name string) string {
	if !rootLacks(bit) {
		return ""
	}
	return "; this container lacks " + name + ": add it, and run again with --overwrite"
}

// rootLacks is false for any other user, who is not expected to have capabilities.
func rootLacks(bit uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return os.Geteuid() == 0 && err == nil && sets[0].Effective&(1<<bit) == 0
}
