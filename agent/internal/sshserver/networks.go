package sshserver

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"sagent/internal/hint"
)

// ParseNetworks reads the values of --internal-from, each a list with commas.
func ParseNetworks(lists []string) (networks []netip.Prefix, err error) {
	for _, word := range strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		network, err := netip.ParsePrefix(word)
		if address, addressErr := netip.ParseAddr(word); addressErr == nil && address.Zone() == "" {
			network, err = netip.PrefixFrom(address, address.BitLen()), nil
		}
		switch {
		case err != nil || network.Addr().Is4In6():
			return nil, hint.With(fmt.Errorf("bad --internal-from %q", word), "write networks such as 10.0.0.0/16 or fd00::/64, with commas between them")
		case network != network.Masked():
			return nil, hint.With(fmt.Errorf("bad --internal-from %q: it has bits set after the prefix", word),
				fmt.Sprintf("write %s for the network, or %s for the one address", network.Masked(), network.Addr()))
		}
		networks = append(networks, network)
	}
	return networks, nil
}
