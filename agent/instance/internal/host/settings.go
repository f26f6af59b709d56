package host

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// units are the names of one entry's systemd units.
type units struct {
	service, lifeline string
	// holder is the one that knows all of the program's processes.
	holder string
}

func (m *manager) newUnits() units {
	id := strings.ToLower(rand.Text()[:10])
	u := units{service: "sagent-entry-" + id + ".service", lifeline: "sagent-entry-" + id + "-lifeline.service"}
	// These releases forget a service's other processes when its first one ends. A slice keeps them.
	if u.holder = u.service; m.version < 247 {
		u.holder = "system-sagent_entry_" + id + ".slice"
	}
	return u
}

// stopScript is what the lifeline runs when this process has gone.
func (u units) stopScript() string {
	if u.holder == u.service {
		return "systemctl kill " + u.service
	}
	return "{ systemctl kill " + u.holder + "; systemctl stop --no-block " + u.holder + "; }"
}

func newProperty[T any](name string, value T) systemd.Property {
	return systemd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

// service describes a unit that also starts on a host that is stuck in its
// boot, and that never stays behind as failed.
func service(description, path string, argv []string, stdin *os.File) []systemd.Property {
	type command struct {
		Path          string
		Argv          []string
		IgnoreFailure bool
	}
	escaped := make([]string, len(argv))
	for i, word := range argv {
		escaped[i] = strings.ReplaceAll(word, "$", "$$") // or systemd would expand it
	}
	return []systemd.Property{
		systemd.PropDescription(description),
		newProperty("ExecStart", []command{{path, escaped, true}}),
		newProperty("StandardInputFileDescriptor", dbus.UnixFD(stdin.Fd())),
		newProperty("DefaultDependencies", false),
		newProperty("CollectMode", "inactive-or-failed"),
		newProperty("TimeoutStopUSec", uint64(grace.Microseconds())),
	}
}

func (m *manager) settings(p program, user string, u units) []systemd.Property {
	settings := append(service(fmt.Sprintf("Entry of %+q through sagent", user), p.path, p.argv, p.stdio[0]),
		newProperty("StandardOutputFileDescriptor", dbus.UnixFD(p.stdio[1].Fd())),
		newProperty("StandardErrorFileDescriptor", dbus.UnixFD(p.stdio[2].Fd())),
		newProperty("Environment", p.env),
		newProperty("WorkingDirectory", p.dir),
		newProperty("IgnoreSIGPIPE", false),
		newProperty("SendSIGHUP", true),
		systemd.PropRemainAfterExit(true), // until its status has been read
	)
	if !p.shell {
		// As with ssh, what a command leaves in the background goes on.
		settings = append(settings, newProperty("KillMode", "process"))
	}
	if u.holder != u.service {
		settings = append(settings, systemd.PropSlice(u.holder))
	}
	if m.version >= 243 {
		settings = append(settings, newProperty("OOMPolicy", "continue"))
	}
	return settings
}
