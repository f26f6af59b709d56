package agent

import (
	"cmp"
	"maps"
	"net/http"
	"os/user"
	"slices"
	"strconv"
	"time"

	"sagent/agent/internal/exposition"
	"sagent/agent/internal/limits"
	"sagent/agent/internal/sackd"
	"sagent/agent/internal/sessions"
)

// figures are all that /metrics shows.
type figures struct {
	Status
	keySince, configFetched time.Time
	users                   []userFigures
	own                     footprint
	// named allows series that name a user.
	named bool
	// oomKills is nil where the kernel does not count them.
	oomKills *int64
}

type userFigures struct {
	name string
	limits.Usage
}

func (d *daemon) serveMetrics(w http.ResponseWriter, r *http.Request) {
	started := d.startup.Load() == nil
	f := figures{own: ownFootprint(), Status: d.status(r.Context()), named: d.plan.MetricsUsers}
	if started {
		slurm := d.slurm.Status()
		f.keySince, f.configFetched, f.users = slurm.KeySince, slurm.ConfigFetched, d.userFigures(f.Sessions)
		if d.limits != nil && d.limits.Tree != nil {
			f.oomKills = new(d.limits.Tree.OOMKills())
		}
	}
	w.Header().Set("Content-Type", exposition.ContentType)
	_, _ = w.Write(f.render(time.Now()))
}

// userFigures covers whoever has a session, and people who left something running.
func (d *daemon) userFigures(open []SessionStatus) (all []userFigures) {
	names := map[int]string{}
	for _, s := range open {
		names[s.UID] = s.User
	}
	usage := map[int]limits.Usage{}
	for uid, bytes := range d.recentMemory.get(sessions.Resident) {
		if names[uid] != "" && uid != 0 || isPerson(uid, d.plan.sackd.User.UID) {
			usage[uid] = limits.Usage{UID: uid, Memory: bytes}
		}
	}
	if d.limits != nil && d.limits.Tree != nil {
		for _, u := range d.limits.Tree.Usage() {
			if u.Counted {
				usage[u.UID] = u
			}
		}
	}
	uids := slices.Sorted(maps.Keys(usage))
	var known map[int]string
	if d.plan.MetricsUsers {
		known = d.namesOf(slices.DeleteFunc(slices.Clone(uids), func(uid int) bool { return names[uid] != "" }))
	}
	for _, uid := range uids {
		all = append(all, userFigures{cmp.Or(names[uid], known[uid], strconv.Itoa(uid)), usage[uid]})
	}
	return all
}

// namesOf gives up on a jail that hangs, and leaves only one thread waiting for it.
func (d *daemon) namesOf(uids []int) map[int]string {
	limit, found := time.After(2*time.Second), make(chan map[int]string, 1)
	select {
	case d.naming <- struct{}{}:
	case <-limit:
		return nil
	}
	go func() {
		defer func() { <-d.naming }()
		names := map[int]string{}
		for _, uid := range uids {
			if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
				names[uid] = account.Username
			}
		}
		found <- names
	}()
	select {
	case names := <-found:
		return names
	case <-limit:
		return nil
	}
}

func (f figures) render(now time.Time) []byte {
	var page exposition.Page
	one := exposition.Bool
	page.Gauge("sagent_info", "The daemon's version and how it authenticates.").Add(1, "version", f.Version, "auth", string(f.Auth))
	page.Gauge("sagent_start_time_seconds", "When the daemon started.").Add(float64(f.Started.Unix()))
	page.Gauge("sagent_ready", "Whether /readyz passes.").Add(one(f.Ready))
	page.Gauge("sagent_draining", "Whether the daemon waits for sessions or jobs to end.").Add(one(f.State == "draining"))
	page.Gauge("sagent_root_only", "Whether only root may log in, since users could read a secret.").Add(one(f.RootOnly))
	page.Gauge("sagent_heap_live_bytes", "The daemon's memory that was in use at the last garbage collection.").Add(float64(f.own.liveHeap))
	page.Gauge("sagent_goroutines", "The daemon's goroutines.").Add(float64(f.own.goroutines))

	up := page.Gauge("sagent_child_up", "Whether the child is serving.")
	state := page.Gauge("sagent_child_state", "1 for the state that the child is in.")
	restarts := page.Counter("sagent_child_restarts_total", "How often the child was restarted.")
	for _, c := range f.Children {
		up.Add(one(c.State == "running"), "child", c.Name)
		for _, name := range []string{"waiting", "starting", "running", "backoff", "stopped"} {
			state.Add(one(c.State == name), "child", c.Name, "state", name)
		}
		restarts.Add(float64(c.Restarts), "child", c.Name)
	}

	if code := sackd.Code(f.Controller.State); code != sackd.Unwatched {
		page.Gauge("sagent_controller_up", "Whether the controller answers and accepts this node.").Add(one(code == sackd.OK))
	}
	page.Gauge("sagent_controller_state", "1, with the controller's state as in sagent status.").Add(1, "state", f.Controller.State)
	if !f.keySince.IsZero() {
		page.Gauge("sagent_key_age_seconds", "How long the Slurm key has been in use here.").Add(now.Sub(f.keySince).Seconds())
		page.Gauge("sagent_key_waiting", "Whether a new key waits for the controller to accept it.").Add(one(f.Key.Waiting))
	}
	if !f.configFetched.IsZero() {
		page.Gauge("sagent_config_age_seconds", "How long ago the controller last served the config.").Add(now.Sub(f.configFetched).Seconds())
	}
	if f.Jail != nil {
		missing := slices.DeleteFunc(slices.Clone(f.Jail.Mounts), func(m MountStatus) bool { return m.Mounted })
		page.Gauge("sagent_jail_missing_mounts", "How many of the jail's mounts are missing.").Add(float64(len(missing)))
	}
	f.renderUsers(&page)
	return page.Bytes()
}

func (f figures) renderUsers(page *exposition.Page) {
	page.Gauge("sagent_sessions", "Open SSH sessions.").Add(float64(len(f.Sessions)))
	counts := map[string]float64{}
	for _, s := range f.Sessions {
		counts[s.User]++
	}
	page.Gauge("sagent_users", "Users who have an open SSH session.").Add(float64(len(counts)))
	if f.Limits != nil {
		page.Gauge("sagent_user_limits_enforced", "Whether every user limit that was asked for is in force.").Add(exposition.Bool(f.Limits.Error == nil))
	}
	var total, largest int64
	for _, u := range f.users {
		total, largest = total+u.Memory, max(largest, u.Memory)
	}
	page.Gauge("sagent_users_memory_bytes", "The memory of all users together.").Add(float64(total))
	page.Gauge("sagent_users_memory_max_bytes", "The memory of the user who has the most.").Add(float64(largest))
	if f.oomKills != nil {
		page.Counter("sagent_users_oom_kills_total", "Users' processes that the kernel killed for lack of memory.").Add(float64(*f.oomKills))
	}
	if !f.named {
		return
	}
	perUser := page.Gauge("sagent_user_sessions", "The user's open SSH sessions.")
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		perUser.Add(counts[name], "user", name)
	}
	memory := page.Gauge("sagent_user_memory_bytes", "The memory of the user's cgroup, or without one, of the user's processes.")
	kills := page.Counter("sagent_user_oom_kills_total", "The user's processes that the kernel killed for lack of memory.")
	for _, u := range f.users {
		memory.Add(float64(u.Memory), "user", u.name, "uid", strconv.Itoa(u.UID))
		if u.Counted {
			kills.Add(float64(u.OOMKills), "user", u.name, "uid", strconv.Itoa(u.UID))
		}
	}
}
