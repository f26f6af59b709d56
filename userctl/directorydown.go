package userctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"sagent/internal/hint"
	"sagent/userctl/internal/disk"
)

const sssdPipes = "/var/lib/sss/pipes"

// serversOf returns the NSS services that stand for a directory server. It
// leaves out sss unless sssd has a config, since installing it puts sss into nsswitch.conf.
func serversOf(root *disk.Dir, services string) []string {
	return slices.DeleteFunc(strings.Fields(services), func(service string) bool {
		if service == "sss" {
			at, err := root.Resolve("/etc/sssd/sssd.conf")
			return err == nil && at.Missing > 0 // only root may look there
		}
		return !slices.Contains([]string{"ldap", "winbind", "nis"}, service)
	})
}

// findOutage says which of the servers is down. NSS alone does not tell: it then says that no name is known.
// It skips a server that is not set up on this system, where getent runs.
func findOutage(ctx context.Context, servers []string) error {
	top, err := disk.Open("/", nil)
	if err != nil {
		return err
	}
	defer top.Close()
	config, _ := top.ReadPath("/etc/nsswitch.conf", maxConfigSize) // without it there is no server
	for _, server := range serversOf(top, remoteServices(string(config), passwdDB, true)) {
		if !slices.Contains(servers, server) {
			continue
		}
		if server == "sss" {
			err = cmp.Or(err, sssdOutage(ctx))
		} else if isUnavailable(ctx, server) {
			err = cmp.Or(err, fmt.Errorf("the service %s of /etc/nsswitch.conf is unavailable", server))
		}
	}
	return err
}

// isUnavailable looks up root so that NSS falls back to the files only if the service is down.
func isUnavailable(ctx context.Context, service string) bool {
	hasRoot := func(services string) bool {
		return exec.CommandContext(ctx, "getent", "-s", services, "passwd", "root").Run() == nil
	}
	return hasRoot(service+" [NOTFOUND=return] files") && !hasRoot(service)
}

// sssdOutage asks sssd's back ends on their private bus, as `sssctl domain-status` does through the system's,
// which a pod lacks. From 2.10 there is one such bus; before, each domain had its own.
func sssdOutage(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", sssdPipes+"/nss")
	if err != nil {
		return errors.New("sssd is not running")
	}
	_ = conn.Close()
	buses, _ := filepath.Glob(sssdPipes + "/private/sbus-master")
	if len(buses) == 0 {
		buses, _ = filepath.Glob(sssdPipes + "/private/sbus-dp_*")
		// Each is a link to a socket whose name ends with a process id, and may be left from an earlier run.
		buses = slices.DeleteFunc(buses, func(path string) bool {
			actual, _ := filepath.EvalSymlinks(path)
			return filepath.Base(actual) == filepath.Base(path)
		})
	}
	for _, bus := range buses {
		// A sidecar's sssd may keep its bus to itself.
		if err := offlineDomain(ctx, bus); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func offlineDomain(ctx context.Context, bus string) error {
	conn, err := dbus.Connect("unix:path="+dbus.EscapeBusAddressValue(bus), dbus.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("sssd does not answer: %w", err)
	}
	defer conn.Close()
	var names []string
	if err := conn.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.ListNames", 0).Store(&names); err != nil {
		return fmt.Errorf("sssd does not answer: %w", err)
	}
	err = errors.New("sssd has no domain running")
	for _, name := range names {
		if domain, ok := strings.CutPrefix(name, "sssd.domain_"); ok {
			var online bool
			if err = conn.Object(name, "/sssd").CallWithContext(ctx, "sssd.DataProvider.Backend.IsOnline", 0, "").Store(&online); err != nil {
				return fmt.Errorf("sssd's domain %s does not answer: %w", domain, err)
			} else if !online {
				return fmt.Errorf("sssd's domain %s is offline", domain)
			}
		}
	}
	return err
}

// checkReachable fails if the directory is down. Call it after asking for name, since sssd finds out only by trying.
func (d *directory) checkReachable(name string) error {
	if !d.isInUse() {
		return nil
	}
	if err := d.outage(); err != nil {
		return hint.With(fmt.Errorf("cannot tell whether the directory service has '%s', since %w", name, err),
			"try again once it is back; a local account of that name would hide the directory's")
	}
	return nil
}
