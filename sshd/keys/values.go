package keys

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"sagent/internal/hint"
)

// checkValue has sshd's rules for what stands in an option's quotes. Its errors quote no variable and no command.
func checkValue(name, value string) error {
	switch name {
	case "environment":
		const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
		if variable, _, ok := strings.Cut(value, "="); !ok || variable == "" || strings.Trim(variable, letters) != "" {
			return badValue(name, `write it as environment="NAME=value", with letters, digits and _ in the name`)
		}
	case "expiry-time":
		if !isTime(value) {
			return badValue(name, `write it as expiry-time="YYYYMMDD", "YYYYMMDDHHMM" or "YYYYMMDDHHMMSS"`)
		}
	case "tunnel":
		if _, err := strconv.ParseUint(value, 10, 31); err != nil && !strings.EqualFold(value, "any") {
			return badValue(name, `give the device's number, as in tunnel="0"`)
		}
	case "permitlisten", "permitopen":
		return checkPermission(name, value)
	case "from":
		return checkOrigins(value)
	}
	return nil
}

func badValue(name, next string) error {
	return hint.With(fmt.Errorf("the option %s has a bad value, so sshd would ignore the key", name), next)
}

// isTime takes a date that has passed too: a key that is meant to expire must not spoil its team file on that day.
func isTime(value string) bool {
	const layout = "20060102150405"
	digits, ok := strings.CutSuffix(strings.ToUpper(value), "Z")
	if !ok {
		digits = strings.TrimSuffix(digits, "UTC")
	}
	if len(digits) != 8 && len(digits) != 12 && len(digits) != 14 {
		return false
	}
	// To sshd every month has 31 days, and the spare ones run into the next.
	when, err := time.Parse(layout[:6]+layout[8:len(digits)], digits[:6]+digits[8:])
	day, dayErr := strconv.ParseUint(digits[6:8], 10, 8)
	return err == nil && dayErr == nil && day >= 1 && day <= 31 && when.Year() >= 1970
}

func checkPermission(name, value string) error {
	bad := badValue(name, `write it as `+name+`="HOST:PORT", with a number or * for the port and an IPv6 address in brackets`)
	if name == "permitlisten" && !strings.Contains(value, ":") {
		value = "*:" + value
	}
	end := strings.IndexAny(value, ":/")
	if strings.HasPrefix(value, "[") {
		end = strings.IndexByte(value, ']') + 1
	}
	if end < 0 || end > 1024 || end+1 >= len(value) || (value[end] != ':' && value[end] != '/') {
		return bad
	}
	port := value[end+1:]
	if number, err := strconv.ParseUint(strings.TrimLeft(port, " +"), 10, 16); port == "*" || (err == nil && number > 0) {
		return nil
	} else if port[0] >= 'a' && port[0] <= 'z' { // sshd looks it up in its own /etc/services, if it has one
		return softError{hint.With(fmt.Errorf("the option %s has a name for a port, which sshd may not know", name), "give the port's number")}
	}
	return bad
}

func checkOrigins(list string) (soft error) {
	const form = `write it as from="192.0.2.0/24,*.example.com", with only commas between the entries`
	admits := false
	for entry := range strings.SplitSeq(list, ",") {
		pattern, negated := strings.CutPrefix(entry, "!")
		text, bits, isNetwork := strings.Cut(pattern, "/")
		address, addressErr := netip.ParseAddr(text)
		length, lengthErr := strconv.ParseUint(bits, 10, 31)
		switch network, err := address.Prefix(int(length)); {
		case pattern == "":
			return badValue("from", form)
		case strings.ContainsAny(pattern, " \t;"), isNetwork && (addressErr != nil || lengthErr != nil):
			soft = softError{hint.With(fmt.Errorf("%.60q in the option from matches no host", entry), form)}
		case isNetwork && err != nil:
			return badValue("from", fmt.Sprintf("a network's length is at most /%d", address.BitLen()))
		case isNetwork && network.Addr() != address:
			return badValue("from", fmt.Sprintf("write %s for the network, or %s for the one host", network, address))
		default:
			admits = admits || !negated
		}
	}
	if admits {
		return soft
	} else if soft != nil {
		return badValue("from", form)
	}
	return badValue("from", `it only leaves hosts out; add * for the others, as in from="*,!192.0.2.1"`)
}
