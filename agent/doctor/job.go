package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"sagent/internal/hint"
	"sagent/internal/passwd"
	"sagent/internal/slurm"
	"sagent/userctl"
)

const (
	jobLimit = 25 * time.Second
	withJob  = "pass --run-job, which tries it with a job of one short task"
)

// testJob is the one job of --run-job, which several checks judge.
type testJob struct {
	// user is nil for a job of root's, which says nothing of people's accounts or homes.
	user *slurm.User
	slurm.Trial
	err error
}

// ranAsPerson is false for a job that did not run.
func (t testJob) ranAsPerson() bool { return t.user != nil && t.err == nil }

// runJob returns the zero testJob without --run-job, or where Slurm does not work.
func (n *node) runJob() (t testJob) {
	if !n.RunJob || !n.contact().answers() {
		return t
	}
	// A job whose node cannot connect back would only hang, and hold that node.
	if n.callbacks().State == Failed {
		return testJob{err: errors.New("the srun check fails")}
	}
	if errors.As(n.pluginErr(), new(slurm.PluginError)) {
		return testJob{err: errNoPlugin}
	}
	cluster, home := n.slurm, ""
	if t.user = n.jobUser(); t.user != nil {
		if n.root {
			cluster.User = t.user
		}
		if n.seesHomes() {
			home = t.user.Home
		}
	}
	ctx, cancel := context.WithTimeout(n.ctx, jobLimit)
	defer cancel()
	t.Trial, t.err = cluster.TryJob(ctx, home)
	return t
}

// jobUser is a person where root's job would prove too little: every node knows root.
func (n *node) jobUser() *slurm.User {
	if n.user != nil || n.rootsJob || !n.ownAccounts {
		return n.user
	}
	people := n.people()
	i := slices.IndexFunc(people, func(u userctl.User) bool { return u.Locked != nil && !*u.Locked })
	if i < 0 {
		return nil
	}
	return &slurm.User{Name: people[i].Name, UID: uint32(people[i].UID), GID: uint32(people[i].GID), Home: people[i].Home}
}

func listPeople() []userctl.User {
	people, _ := userctl.Manager{Root: "/"}.List(false) // the accounts check reports the error
	return people
}

// findUser takes the user of --user, or else a caller who is not root.
func (n *node) findUser() (err error) {
	switch {
	case n.User != "" && !n.RunJob:
		return hint.With(errors.New("--user says whose job to run, but no job is run"), "add --run-job")
	case n.User != "":
		n.user, err = lookUpUser(n.ctx, n.User)
	case n.RunJob && !n.root:
		n.user, _ = lookUpUser(n.ctx, strconv.Itoa(os.Geteuid())) // srun reports the error
	}
	switch {
	case n.user != nil && !n.root && int(n.user.UID) != os.Geteuid():
		return hint.With(fmt.Errorf("only root can run a job as %q", n.User), "leave out --user, and the job runs as you")
	case n.user != nil && n.user.UID == 0:
		n.user, n.rootsJob = nil, true
	}
	return err
}

// lookUpUser runs getent, since there is no NSS without cgo.
func lookUpUser(ctx context.Context, key string) (*slurm.User, error) {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	line, err := exec.CommandContext(ctx, "getent", "passwd", "--", key).Output()
	if found := passwd.Parse(string(line)); err == nil && len(found) == 1 {
		u := found[0]
		return &slurm.User{Name: u.Name, UID: uint32(u.UID), GID: uint32(u.GID), Home: u.Home}, nil
	}
	return nil, hint.With(fmt.Errorf("the user %q was not found", key), "`sagent user list` shows the local users")
}

// notTried is a check that only a person's job can settle.
func (t testJob) notTried(message string) Result {
	if t.err != nil {
		return unchecked(message+", and none ran: "+t.err.Error(), "see `sagent doctor srun --run-job`")
	}
	return unchecked(message, "once there is a user, pass --run-job --user NAME, which runs one short task as that user")
}
