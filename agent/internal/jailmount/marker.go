package jailmount

import (
	"fmt"
	"time"

	"sagent/agent/internal/jailfs"
	"sagent/internal/hint"
	"sagent/internal/paths"
	"sagent/internal/textfile"
)

const markerInterval = 250 * time.Millisecond

// AwaitMarker calls waiting once if the jail is not filled yet, and again for each new fault.
func AwaitMarker(dir string, waiting func(error)) {
	for said := ""; ; time.Sleep(markerInterval) {
		err := CheckFilled(dir)
		if err == nil {
			return
		} else if err.Error() != said {
			said = err.Error()
			waiting(fmt.Errorf("%w; waiting for it", err))
		}
	}
}

// CheckFilled says why a jail cannot be used yet.
func CheckFilled(dir string) error {
	switch filled, err := jailfs.Filled(dir); {
	case filled:
		return nil
	case err != nil:
		return hint.With(fmt.Errorf("cannot read the jail: %w", textfile.Plain(err)), "check its volume, and run as root")
	case !paths.Exists(dir):
		return hint.With(fmt.Errorf("the jail %s does not exist", dir), "mount the shared volume there")
	}
	return hint.With(fmt.Errorf("the jail %s is not filled", dir), "run `sagent jail populate`, which ends by writing etc/soperator-jail-populated")
}
