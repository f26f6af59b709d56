package keys

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sagent/internal/hint"
)

// The options of sshd(8), "AUTHORIZED_KEYS FILE FORMAT". With any other, sshd
// skips the whole line.
var (
	plainOptions     = []string{"cert-authority", "restrict"}
	negatableOptions = []string{"agent-forwarding", "port-forwarding", "pty", "touch-required", "user-rc", "verify-required", "x11-forwarding"}
	valueOptions     = []string{"command", "environment", "expiry-time", "from", "permitlisten", "permitopen", "principals", "tunnel"}
)

// softError is a fault with which sshd may still let somebody in.
type softError struct{ error }

func (e softError) Unwrap() error { return e.error }

// cutOptions splits a line after its options, which end at the first blank outside quotes.
func cutOptions(line string) (options []string, rest string, err error) {
	start, quoted := 0, false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case strings.HasPrefix(line[i:], `\"`):
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == ' ' || c == '\t'):
			if options, start = append(options, line[start:i]), i+1; c != ',' {
				return options, line[i:], nil
			}
		}
	}
	return nil, "", errors.New("a quote before the key is not closed")
}

// checkOptions returns a softError only if there is nothing worse.
func checkOptions(options []string) (soft error) {
	times := map[string]int{}
	for _, option := range options {
		name, err := checkOption(option)
		if errors.As(err, new(softError)) {
			soft = err
		} else if err != nil {
			return err
		}
		if times[name]++; times[name] > mostTimes(name) {
			return hint.With(fmt.Errorf("the option %s is given too often, so sshd would ignore the key", name), "join its values, or drop some")
		}
	}
	if times["principals"] > 0 && times["cert-authority"] == 0 {
		return hint.With(errors.New("the option principals is only for a certificate authority, so sshd would ignore the key"), "drop it, or add cert-authority")
	}
	return soft
}

func mostTimes(name string) int {
	switch name {
	case "command", "from", "principals":
		return 1
	case "environment":
		return 1025
	case "permitopen", "permitlisten":
		return 4097
	}
	return MaxSize
}

func checkOption(option string) (name string, err error) {
	written, value, hasValue := strings.Cut(option, "=")
	switch name = strings.ToLower(written); {
	case option == "": // sshd passes over a spare comma
	case slices.Contains(valueOptions, name):
		inner := strings.ReplaceAll(value, `\"`, "")
		if !strings.HasPrefix(value, `"`) || len(inner) < 2 || strings.IndexByte(inner[1:], '"') != len(inner)-2 || strings.HasSuffix(value, `\"`) {
			return name, fmt.Errorf("the option %s needs a value in double quotes", name)
		}
		return name, checkValue(name, value[1:len(value)-1])
	case !slices.Contains(plainOptions, name) && !slices.Contains(negatableOptions, strings.TrimPrefix(name, "no-")):
		return name, fmt.Errorf("%.24q is not an sshd option or a key type", written)
	case hasValue:
		return name, fmt.Errorf("the option %s takes no value", name)
	}
	return name, nil
}
