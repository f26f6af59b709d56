package limits

import (
	"cmp"
	"maps"
	"os/user"
	"slices"
	"strconv"
	"time"

	"sagent/agent/internal/exposition"
	"sagent/agent/internal/sessions"
	"sagent/agent/status"
)

// userMetrics are the metrics about users.
type userMetrics struct {
	*status.Status
	users []userUsage
	// named allows series that name a user.
	named bool
	// oomKills is nil where the kernel does not count them.
	oomKills *int64
}

type userUsage struct {
	name string
	Usage
}

// Collect implements lifecycle.Collector.
func (l *UserLimits) Collect(page *exposition.Page, s *status.Status) {
	m := userMetrics{Status: s, users: l.usage(s.Sessions), named: l.config.NameUsers}
	if l.tree != nil {
		m.oomKills = new(l.tree.OOMKills())
	}
	m.addTo(page)
}

// usage covers whoever has a session, and people who left something running.
func (l *UserLimits) usage(open []status.Session) (all []userUsage) {
	names := map[int]string{}
	for _, s := range open {
		names[s.UID] = s.User
	}
	usage := map[int]Usage{}
	for uid, bytes := range l.resident.Get(sessions.Resident) {
		if names[uid] != "" && uid != 0 || l.slurmUser.IsPerson(uid) {
			usage[uid] = Usage{UID: uid, Memory: bytes}
		}
	}
	if l.tree != nil {
		for _, u := range l.tree.Usage() {
			if u.Counted {
				usage[u.UID] = u
			}
		}
	}
	uids := slices.Sorted(maps.Keys(usage))
	var known map[int]string
	if l.config.NameUsers {
		known = l.namesOf(slices.DeleteFunc(slices.Clone(uids), func(uid int) bool { return names[uid] != "" }))
	}
	for _, uid := range uids {
		all = append(all, userUsage{cmp.Or(names[uid], known[uid], strconv.Itoa(uid)), usage[uid]})
	}
	return all
}

// namesOf gives up on a jail that hangs, and leaves only one thread waiting for it.
func (l *UserLimits) namesOf(uids []int) map[int]string {
	limit, found := time.After(2*time.Second), make(chan map[int]string, 1)
	select {
	case l.lookupSlot <- struct{}{}:
	case <-limit:
		return nil
	}
	go func() {
		defer func() { <-l.lookupSlot }()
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

func (m userMetrics) addTo(page *exposition.Page) {
	page.Gauge("sagent_sessions", "Open SSH sessions.").Add(float64(len(m.Sessions)))
	counts := map[string]float64{}
	for _, s := range m.Sessions {
		counts[s.User]++
	}
	page.Gauge("sagent_users", "Users who have an open SSH session.").Add(float64(len(counts)))
	if m.Limits != nil {
		page.Gauge("sagent_user_limits_enforced", "Whether every user limit that was asked for is in force.").Add(exposition.Bool(m.Limits.Error == nil))
	}
	var total, largest int64
	for _, u := range m.users {
		total, largest = total+u.Memory, max(largest, u.Memory)
	}
	page.Gauge("sagent_users_memory_bytes", "The memory of all users together.").Add(float64(total))
	page.Gauge("sagent_users_memory_max_bytes", "The memory of the user who has the most.").Add(float64(largest))
	if m.oomKills != nil {
		page.Counter("sagent_users_oom_kills_total", "Users' processes that the kernel killed for lack of memory.").Add(float64(*m.oomKills))
	}
	if !m.named {
		return
	}
	perUser := page.Gauge("sagent_user_sessions", "The user's open SSH sessions.")
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		perUser.Add(counts[name], "user", name)
	}
	memory := page.Gauge("sagent_user_memory_bytes", "The memory of the user's cgroup, or without one, of the user's processes.")
	kills := page.Counter("sagent_user_oom_kills_total", "The user's processes that the kernel killed for lack of memory.")
	for _, u := range m.users {
		memory.Add(float64(u.Memory), "user", u.name, "uid", strconv.Itoa(u.UID))
		if u.Counted {
			kills.Add(float64(u.OOMKills), "user", u.name, "uid", strconv.Itoa(u.UID))
		}
	}
}
