package slurm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Why a job did not start, where that says nothing of the network.
var (
	ErrNoRoom      = errors.New("no node is free")
	ErrRefused     = errors.New("the controller refuses the job")
	ErrUnknownUser = errors.New("the controller does not know the user")
)

// Trial is what a job found on its node.
type Trial struct {
	Node string
	// User is the name that the node has for the job's uid, or "".
	User string
	// SeesHome means that the job found a file that was put in the home here. HomeErr says why none was.
	SeesHome bool
	HomeErr  error
}

const trialScript = `test -e "$1" && seen=yes; user=$(id -un 2>/dev/null) || user=; echo "sagent-doctor:$SLURMD_NODENAME:$user:${seen-no}"`

// TryJob runs a job of one short task, which proves that its node can connect
// back. Unless home is "", the job looks for a temporary file there.
func (c Cluster) TryJob(ctx context.Context, home string) (Trial, error) {
	var file string
	var homeErr error
	if home != "" {
		file = filepath.Join(home, fmt.Sprint(".sagent-doctor-", time.Now().UnixNano()))
		defer c.remove(ctx, file)
		_, homeErr = c.run(ctx, "touch", "--", file)
	}
	output, err := c.run(ctx, "srun", "--job-name=sagent-doctor", "--immediate=5", "--ntasks=1", "--time=1", "--chdir=/", "--input=none",
		"--mpi=none", "--export=NONE", "/bin/sh", "-c", trialScript, "sh", file)
	if err != nil {
		return Trial{}, explainStart(err)
	}
	t, err := parseTrial(output)
	t.HomeErr = homeErr
	return t, err
}

// remove works also after the job has run out of time.
func (c Cluster) remove(ctx context.Context, file string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = c.run(ctx, "rm", "-f", "--", file)
}

// parseTrial passes over what a task prolog prints.
func parseTrial(output string) (Trial, error) {
	for line := range strings.Lines(output) {
		if f := strings.Split(strings.TrimSpace(line), ":"); len(f) == 4 && f[0] == "sagent-doctor" {
			return Trial{Node: f[1], User: f[2], SeesHome: f[3] == "yes"}, nil
		}
	}
	return Trial{}, errors.New("the job's output did not arrive")
}

// explainStart reads the texts of slurm_errno.c.
func explainStart(err error) error {
	_, why, unallocated := strings.Cut(err.Error(), "Unable to allocate resources: ")
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(why, text) })
	}
	switch {
	case strings.Contains(err.Error(), "Error generating job credential"), says("Invalid user id"):
		return fmt.Errorf("%w: %w", ErrUnknownUser, err)
	case !unallocated, says("Unable to contact", "Socket timed out", "Zero Bytes", "Connection "):
		return err
	case says("nodes are busy", "Immediate execution", "start immediately", "Required node not available"):
		return fmt.Errorf("%w: %w", ErrNoRoom, err)
	}
	return fmt.Errorf("%w: %w", ErrRefused, err)
}
