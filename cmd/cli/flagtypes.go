package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// oneOf checks the value of a flag that has a few choices.
func oneOf(flag, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return misuse(fmt.Sprintf("bad --%s %q", flag, value), pickFrom(value, choices))
}

// decimal is a number flag. pflag's own would read a uid of 0401 as octal.
type decimal struct{ to **int }

func (d decimal) Type() string { return "N" }

func (d decimal) String() string {
	if *d.to == nil {
		return ""
	}
	return strconv.Itoa(**d.to)
}

func (d decimal) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("not a number")
	}
	*d.to = &n
	return nil
}

// duration is a flag that also takes bare seconds, as ssh does and as a pod's grace period is written.
type duration struct{ to *time.Duration }

func durationOr(to *time.Duration, otherwise time.Duration) duration {
	*to = otherwise
	return duration{to}
}

func (d duration) Type() string { return "TIME" }

func (d duration) String() string { return strings.TrimPrefix(d.to.String(), "0s") }

func (d duration) Set(text string) (err error) {
	text = strings.ReplaceAll(strings.ToLower(text), " ", "")
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	if *d.to, err = time.ParseDuration(strings.NewReplacer("min", "m", "sec", "s").Replace(text)); err != nil {
		return errors.New("write it as 90s, 10m or 1h30m")
	}
	return nil
}
