package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Job is a job, one of an array, or one part of a heterogeneous job.
type Job struct {
	Name string // as squeue shows it: 41, 41_3 or 41+1
	// Leader is the id by which srun and the job's tasks know it.
	Leader   int
	Part     *int
	State    string
	UID, GID int
	User     string
	Nodes    int
}

// queued returns no line for a job that Slurm does not know.
func queued(ctx context.Context, id, format string) (string, error) {
	output, err := query(ctx, "", "squeue", "--noheader", "--all", "--states=all", "--jobs="+id, "--format="+format)
	if err != nil && strings.Contains(err.Error(), "Invalid job id") {
		return "", nil
	}
	return output, err
}

// Jobs returns what id stands for, and nothing if Slurm does not know it.
func Jobs(ctx context.Context, id string) ([]Job, error) {
	output, err := queued(ctx, id, "%i %A %T %U %G %D %u")
	return parseJobs(output, id), err
}

func parseJobs(output, id string) (jobs []Job) {
	for line := range strings.Lines(output) {
		var j Job
		if _, err := fmt.Sscan(line, &j.Name, &j.Leader, &j.State, &j.UID, &j.GID, &j.Nodes, &j.User); err != nil {
			continue
		}
		var leader, part int
		if _, err := fmt.Sscanf(j.Name, "%d+%d", &leader, &part); err == nil {
			j.Leader, j.Part = leader, &part
		}
		jobs = append(jobs, j)
	}
	// squeue answers 41+0 with every part.
	if at := slices.IndexFunc(jobs, func(j Job) bool { return j.Name == id }); at >= 0 {
		return jobs[at : at+1]
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return strings.Compare(a.State, b.State) }) // running ones after those that wait
	return jobs
}

// JobNodes returns the nodes of a job, of one part, or of an array. Those of
// finished elements count only once all have finished, since other jobs may run there by now.
// known is false if Slurm has no such job.
func JobNodes(ctx context.Context, id string) (nodes []string, known bool, err error) {
	output, err := queued(ctx, id, "%i %T %N")
	if err != nil {
		return nil, false, err
	}
	return parseJobNodes(output, id)
}

func parseJobNodes(output, id string) (nodes []string, known bool, err error) {
	byFinished := map[bool][]string{}
	for line := range strings.Lines(output) {
		fields := append(strings.Fields(line), "", "", "")
		if fields[0] == "" || (strings.Contains(id, "+") && fields[0] != id) {
			continue
		}
		more, err := ExpandHosts(fields[2])
		if err != nil {
			return nil, true, err
		}
		finished := hasFinished(fields[1])
		byFinished[finished] = append(byFinished[finished], more...)
	}
	if nodes, unfinished := byFinished[false]; unfinished {
		return nodes, true, nil
	}
	return byFinished[true], len(byFinished) > 0, nil
}

func hasFinished(state string) bool {
	return slices.Contains([]string{"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"}, state)
}
