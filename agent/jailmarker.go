package agent

import (
	"context"
	"fmt"
	"time"

	"sagent/agent/jail"
	"sagent/internal/hint"
	"sagent/internal/textfile"
)

const markerInterval = 250 * time.Millisecond

// awaitMarker calls waiting once if the jail is not filled yet, and again for each new fault.
func awaitMarker(ctx context.Context, dir string, waiting func(error)) error {
	for said := ""; ; {
		filled, err := jail.Filled(dir)
		if filled {
			return nil
		}
		if err = unfilled(dir, err); err.Error() != said {
			said = err.Error()
			waiting(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(markerInterval):
		}
	}
}

func unfilled(dir string, err error) error {
	switch {
	case err != nil:
		return hint.With(fmt.Errorf("cannot read the jail: %w", textfile.Plain(err)), "check its volume, and run as root")
	case !exists(dir):
		return hint.With(fmt.Errorf("the jail %s does not exist", dir), "mount the shared volume there")
	}
	return hint.With(fmt.Errorf("the jail %s is not filled", dir), "run `sagent jail populate`, which ends by writing etc/soperator-jail-populated")
}
