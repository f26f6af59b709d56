package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Why a job did not start, where that says nothing of the network.
var (
	ErrNoRoom  = errors.New("no node is free")
	ErrRefused = errors.New("the controller refuses the job")
)

// TryJob runs a job of one short task, which proves that its node can connect back.
func (c Cluster) TryJob(ctx context.Context) error {
	const word = "connected"
	output, err := c.run(ctx, "srun", "--job-name=sagent-doctor", "--immediate=5", "--ntasks=1", "--time=1", "--chdir=/", "--input=none",
		"--mpi=none", "--export=NONE", "/bin/echo", word)
	switch {
	case err != nil:
		return explainStart(err)
	case !strings.Contains(output, word):
		return errors.New("the job's output did not arrive")
	}
	return nil
}

// explainStart reads the texts of slurm_errno.c.
func explainStart(err error) error {
	_, why, unallocated := strings.Cut(err.Error(), "Unable to allocate resources: ")
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(why, text) })
	}
	switch {
	case !unallocated, says("Unable to contact", "Socket timed out", "Zero Bytes", "Connection "):
		return err
	case says("nodes are busy", "Immediate execution", "start immediately", "Required node not available"):
		return fmt.Errorf("%w: %w", ErrNoRoom, err)
	}
	return fmt.Errorf("%w: %w", ErrRefused, err)
}
