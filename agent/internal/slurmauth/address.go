package slurmauth

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"sagent/internal/hint"
)

const (
	defaultPort    = 6817
	maxControllers = 16
)

// Address is where a controller listens.
type Address struct {
	Host string
	Port uint16
}

func (a Address) String() string {
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

// ParseControllers reads HOST[:PORT] entries, the primary first, separated by
// commas. Slurm knows only one port for all controllers of a cluster.
func ParseControllers(list string) ([]Address, error) {
	var all []Address
	var port uint16
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		a, err := parseAddress(entry)
		if err != nil {
			return nil, hint.With(fmt.Errorf("bad controller %q: %w", entry, err),
				"write HOST, HOST:PORT or [IPv6]:PORT, and separate a backup with a comma")
		}
		if a.Port != 0 && port != 0 && a.Port != port {
			return nil, hint.With(fmt.Errorf("the controllers have different ports, %d and %d", port, a.Port),
				"Slurm reaches all controllers of a cluster on one port: give them the same")
		}
		port = max(port, a.Port)
		all = append(all, a)
	}
	if len(all) == 0 {
		return nil, hint.With(errors.New("no controller is set"),
			"pass --controller HOST[:PORT], or set SAGENT_CONTROLLER")
	}
	if len(all) > maxControllers {
		return nil, hint.With(fmt.Errorf("%d controllers are more than the limit of %d", len(all), maxControllers),
			"name only the primary and its backups")
	}
	for i := range all {
		all[i].Port = cmp.Or(port, defaultPort)
	}
	return all, nil
}

func parseAddress(text string) (Address, error) {
	if strings.Contains(text, "://") {
		return Address{}, errors.New("it is a URL")
	}
	bare := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		bare = text[1 : len(text)-1]
	}
	if ip, err := netip.ParseAddr(bare); err == nil {
		return Address{Host: bare}, checkZone(ip)
	}
	if !strings.Contains(text, ":") {
		return Address{Host: text}, checkHostName(text)
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, errors.New("it is neither a host name nor an IP address")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Address{}, fmt.Errorf("the port %q is not a number from 1 to 65535", portText)
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return Address{host, uint16(port)}, checkZone(ip)
	}
	return Address{host, uint16(port)}, checkHostName(host)
}

func checkZone(ip netip.Addr) error {
	if ip.Zone() != "" {
		return errors.New("an IPv6 zone is not supported")
	}
	return nil
}

// checkHostName matters beyond typos: sackd pastes the name into a slurm.conf.
func checkHostName(name string) error {
	if name == "" || len(name) > 253 {
		return errors.New("a host name has 1 to 253 characters")
	}
	for i, r := range name {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !alphanumeric && (i == 0 || !strings.ContainsRune("-._", r)) {
			return fmt.Errorf("a host name cannot have %q there", r)
		}
	}
	return nil
}
