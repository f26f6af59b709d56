package slurmauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"sagent/agent/internal/lifecycle"
	"sagent/agent/internal/slurmrpc"
	"sagent/agent/internal/supervise"
	"sagent/agent/status"
	"sagent/internal/hint"
)

const (
	// A poll starts each pollInterval, whether or not the last has timed out yet.
	pollInterval = 2 * time.Second
	pollTimeout  = 5 * time.Second
	// fullCheckInterval is how often a round is a check of every controller and of sackd.
	fullCheckInterval = 10 * time.Second
	// refreshInterval renews the subscription, which one failed push ends.
	refreshInterval = time.Minute
	diagnosisLasts  = 30 * time.Second
)

// watch is the loop that compares the controller, the key file and sackd, and
// brings them into agreement. Only its own goroutine touches its fields.
type watch struct {
	*Sackd
	keys          keyring
	installFailed bool             // the last attempt to install a key failed
	version       slurmrpc.Version // of the local Slurm; 0 if unknown
	client        slurmrpc.Client

	polls, lastResult int
	// answered is the controller that answered the latest poll, if one has.
	answered      *controller
	lastFullCheck time.Time
	diagnosed     diagnosis
	reported      map[status.Code]bool // in this outage

	synced     lastSync
	skew, user status.Condition
	userAsOf   int64 // the InChargeSince for which the Slurm user was looked up
	users      chan slurmUser

	sackdHealth sackdHealth
}

// lastSync records the last config that reached the cache.
type lastSync struct {
	inChargeSince int64
	at            time.Time
	// settled is false until a second fetch agrees: InChargeSince counts in
	// seconds, and two reconfigures can share one.
	settled bool
}

func newWatch(s *Sackd) *watch {
	host, _ := os.Hostname() // the controller needs it only to tell sackds apart
	host, _, _ = strings.Cut(host, ".")
	return &watch{
		Sackd: s, keys: keyring{inUse: s.key}, reported: map[status.Code]bool{}, users: make(chan slurmUser),
		client: slurmrpc.Client{
			UID: uint32(s.cfg.User.UID), GID: uint32(s.cfg.User.GID), Host: host, Lifetime: slurmrpc.DefaultLifetime,
		},
	}
}

func (w *watch) run(ctx context.Context) {
	// Leave the CPUs to sackd for its first fetch.
	select {
	case <-w.usable:
	case <-time.After(250 * time.Millisecond):
	}
	w.version = w.localVersion(ctx)
	w.client.Version = min(cmp.Or(w.version, slurmrpc.V2411), slurmrpc.Newest)
	if reason := w.whyUnwatched(); reason != "" {
		w.Log.Warn("not watching the controller, since " + reason + "; a new key goes in at once")
		w.update(func(s *state) { s.controller.Code, s.controller.Message = status.Unwatched, reason })
	}

	if err := tooOld(w.version, w.cfg); err != nil {
		w.Log.Error(err.Error(), "hint", hint.Of(err))
	}

	results := make(chan pollResult)
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	lifecycle.Wake(w.wake)
	for {
		select {
		case <-ctx.Done():
			return
		case result := <-results:
			w.apply(ctx, result)
			continue
		case remote := <-w.users:
			w.compareUser(remote)
			continue
		case <-ticker.C:
		case <-w.wake:
			ticker.Reset(pollInterval)
			w.answered = nil
		}
		if w.reloadAsked.Swap(false) {
			w.synced, w.sackdHealth.reload = lastSync{}, true
		}
		w.readKey()
		controllers := w.lastGoodController()
		if controllers == nil {
			w.lastFullCheck = time.Now()
			w.checkSackd(ctx)
			controllers = unresolved(w.cfg.Controllers)
		}
		if w.whyUnwatched() == "" {
			go runPoll(ctx, w.nextPoll(controllers), results)
		}
	}
}

// lastGoodController returns the one controller to ask while all is well, which spares the
// name server, the backups and sackd. It returns nil when a full check is
// due, as it is when the last poll has not come back.
func (w *watch) lastGoodController() []controller {
	answered := w.answered
	w.answered = nil
	if answered == nil || w.sackdHealth.needsCheck() || w.Service().Status().State != supervise.Running || time.Since(w.lastFullCheck) >= fullCheckInterval {
		return nil
	}
	return []controller{*answered}
}

func runPoll(ctx context.Context, p poll, results chan<- pollResult) {
	limited, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	select {
	case results <- p.run(limited):
	case <-ctx.Done():
	}
}

func (w *watch) whyUnwatched() string {
	switch {
	case w.cfg.Options.tls:
		return "the cluster uses TLS"
	case w.version > slurmrpc.Newest+slurmrpc.Span:
		return "Slurm " + w.version.String() + " is too new for this sagent"
	}
	return ""
}

// tooOld names a setting that this Slurm's sackd cannot use, which its own errors would not.
func tooOld(local slurmrpc.Version, cfg Config) error {
	switch {
	case local != slurmrpc.V2311:
	case cfg.KeyFile.JWKS:
		return hint.With(errors.New("the sackd of Slurm 23.11 cannot use a slurm.jwks"), "pass --slurm-key, or use Slurm 24.05 or later")
	case slices.ContainsFunc(cfg.Controllers, func(a Address) bool { return strings.Contains(a.Host, ":") }):
		return hint.With(errors.New("the sackd of Slurm 23.11 cannot fetch its config from an IPv6 address"), "use IPv4, or a later Slurm")
	}
	return nil
}

func (w *watch) nextPoll(controllers []controller) poll {
	w.polls++
	p := poll{
		number: w.polls, controllers: controllers, client: w.client,
		keys: w.keys.candidates(), newest: w.keys.newest(),
	}
	if w.synced.settled && time.Since(w.synced.at) < refreshInterval && w.skew.Code == "" {
		p.syncedTo = w.synced.inChargeSince
	}
	if time.Since(w.diagnosed.at) < diagnosisLasts {
		p.diagnosed = w.diagnosed
	}
	// Pushes come in the protocol of the subscription, so that must be one sackd knows.
	if w.version != 0 && !w.cfg.Options.noPushes && w.Service().Status().State == supervise.Running {
		p.subscribe = &slurmrpc.Subscription{Port: w.cfg.Options.port}
	}
	return p
}

func (w *watch) apply(ctx context.Context, result pollResult) {
	if result.number < w.lastResult {
		return
	}
	w.lastResult, w.diagnosed = result.number, result.diagnosis
	if result.problem.Code != "" {
		w.synced = lastSync{}
		w.sackdHealth.controllerWasDown()
		w.report(result.problem)
		return
	}
	if result.number == w.polls {
		w.answered = &result.controller
	}
	if w.keys.shouldSwitch(result.accepted) {
		w.switchKey()
	}
	if result.fetched {
		w.applyConfig(ctx, result)
	}
	w.restartIfNeeded(ctx)
	w.report(cmp.Or(w.skew, w.user, answering(result.controller.Address)))
}

func (w *watch) applyConfig(ctx context.Context, result pollResult) {
	w.client.Lifetime, w.skew = result.files.Lifetime(), status.Condition{}
	if result.clockAhead.Abs() > w.client.Lifetime {
		w.skew = clockProblem(result.controller.Address, result.clockAhead)
	}
	if err := result.files.CheckIncludes(Cache); err != nil {
		w.reportFault(&w.cacheFault, fmt.Errorf("%w; %s", err, hint.Of(err)))
		return
	}
	if w.Service().Status().State != supervise.Running {
		// A wrong name is fatal to sackd, so scontrol cannot be asked about it.
		if name := cmp.Or(result.files.Value("SlurmUser"), "root"); name != w.cfg.User.Name && w.cfg.User.UID != 0 {
			w.user = uidProblem(slurmUser{name: name}, w.cfg.User)
		}
		return
	}
	changed, err := updateCache(RunDir, result.files, w.cfg.User.owner())
	if changed {
		w.Log.Info("fetched a config that no push had delivered")
		w.sackdHealth.reload = true
	}
	if err == nil {
		w.synced = lastSync{result.inChargeSince, time.Now(), result.inChargeSince == w.synced.inChargeSince}
		w.configFetched()
	} else {
		err = hint.With(fmt.Errorf("cannot update the config cache: %w", err), "check that "+RunDir+" is there and has room")
	}
	w.reportFault(&w.cacheFault, err)
	if w.synced.settled && w.userAsOf != result.inChargeSince || w.userAsOf == 0 {
		w.userAsOf = result.inChargeSince
		go w.lookUpUser(ctx)
	}
}

// lookUpUser asks the controller who its Slurm user is. The served config has
// only the name, which each machine resolves for itself.
func (w *watch) lookUpUser(ctx context.Context) {
	remote, _ := parseSlurmUser(w.scontrol(ctx, Cache+"/slurm.conf", "show", "config"))
	select {
	case w.users <- remote:
	case <-ctx.Done():
	}
}

func (w *watch) compareUser(remote slurmUser) {
	switch {
	case remote.name == "":
		w.userAsOf = 0 // ask again with the next config
	case remote.uid == w.cfg.User.UID:
		w.user = status.Condition{}
	default:
		w.user = uidProblem(remote, w.cfg.User)
		w.report(cmp.Or(w.skew, w.user))
	}
}
