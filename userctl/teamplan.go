package userctl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sagent/internal/hint"
	"sagent/userctl/internal/accounts"
	"sagent/userctl/internal/homes"
	"sagent/userctl/internal/team"
)

// teamPlan is a draft that goes on after a problem, to find them all.
type teamPlan struct {
	*draft
	ApplyOptions
	file     team.File
	problems []team.Problem
	// These have the names of users and of groups by their lower case.
	foldedUsers, foldedGroups map[string]string
	pinned                    map[int]string  // the file's new groups by gid
	namedGIDs                 map[int]string  // the same, with those that exist
	triedGroups               map[string]bool // so that a group is blamed once, not for each member
	formerUIDs                map[string]*int // of new users whose homes are there
}

func (p *teamPlan) blame(line int, err error) {
	if err != nil {
		p.problems = append(p.problems, team.Problem{Line: line, Err: err})
	}
}

func (p *teamPlan) plan() {
	for _, warning := range p.file.Warnings {
		p.warn("%s", warning)
	}
	if len(p.file.Members) == 0 {
		if p.hasUnlockedUsers() {
			p.warn("the file lists no users, so nobody is changed or pruned")
		}
		return
	}
	p.prepare()
	// A gid may be that of another member's own group, and a group may have a member's name.
	members, entries := make([]team.Member, 0, len(p.file.Members)), make([]ledgerEntry, 0, len(p.file.Members))
	for _, sharesGID := range []bool{false, true} {
		for _, m := range p.file.Members {
			if sharesGID == (m.GID != nil && (m.UID == nil || *m.GID != *m.UID)) {
				members = append(members, m)
			}
		}
	}
	for batch := range slices.Chunk(members, readAhead) {
		p.visitHomes(batch)
		for _, m := range batch {
			entry, err := p.planUser(m)
			p.blame(m.Line, err)
			entries = append(entries, entry)
		}
	}
	for i, m := range members {
		p.planGroups(m, &entries[i])
		p.remember(entries[i])
	}
	p.planDropped()
}

// readAhead bounds how many users' keys are in memory at a time.
const readAhead = 256

// visitHomes reads in parallel the homes that planUser will ask for.
func (p *teamPlan) visitHomes(members []team.Member) {
	var queries []homes.Query
	for _, m := range members {
		if a := accountOf(p.files.Passwd.Find(m.Name)); a != nil && !isNoHome(a.Home) && (m.Keys != nil || m.InternalSSH != nil) {
			queries = append(queries, homes.Query{Path: a.Home, User: a.Name, UID: a.UID, Pair: pairOf(m)})
		}
	}
	p.visits = homes.LookAll(p.root, queries)
}

// prepare keeps the ids that the file names from being handed out, and tells the directory what will be asked.
func (p *teamPlan) prepare() {
	p.foldedUsers, p.foldedGroups, p.pinned = fold(p.files.Passwd), fold(p.files.Group), map[int]string{}
	p.namedGIDs = map[int]string{}
	p.reserveUIDs()
	for _, name := range slices.Sorted(maps.Keys(p.file.GroupIDs)) {
		gid := p.file.GroupIDs[name]
		p.namedGIDs[gid] = name
		if row := p.files.Group.Find(name); row == nil {
			p.pinned[gid] = name
			p.reserve(gid)
		} else if have := row.ID(accounts.IDField); have != gid {
			p.warn("the group '%s' keeps its gid %d, although the file has %d", name, have, gid)
		}
	}
	for _, m := range p.file.Members {
		p.directory.expect(slices.DeleteFunc(slices.Clone(orZero(m.Groups)), func(name string) bool { return p.files.Group.Find(name) != nil })...)
		if m.GID != nil && p.files.Group.NameOf(*m.GID) == "" {
			p.reserve(*m.GID)
		}
	}
}

func (p *teamPlan) reserveUIDs() {
	var withoutUID []team.Member
	for _, m := range p.file.Members {
		if p.files.Passwd.Find(m.Name) != nil {
			continue
		}
		if p.directory.expect(m.Name); m.UID != nil {
			p.reserve(*m.UID)
		} else {
			withoutUID = append(withoutUID, m)
		}
	}
	p.ids.demand += len(withoutUID)
	p.reserveHomeOwners(withoutUID)
}

func (p *teamPlan) reserve(id int) {
	p.ids.reserved[id] = true
	p.directory.expect(strconv.Itoa(id))
}

func fold(table *accounts.Table) map[string]string {
	names := map[string]string{}
	for row := range table.Rows() {
		names[strings.ToLower(row[0])] = row[0]
	}
	return names
}

// checkNewName refuses what is more likely a slip than a new user or group.
func (p *teamPlan) checkNewName(what, name string, folded map[string]string) error {
	if p.AllowBadNames {
		return accounts.CheckNew(what, name, true)
	}
	if other := folded[strings.ToLower(name)]; other != "" && other != name {
		return hint.With(fmt.Errorf("the %s '%s' differs from '%s' only in letter case", what, name, other), "spell them alike, or pass --allow-bad-names")
	} else if strings.HasSuffix(name, ".") {
		return hint.With(fmt.Errorf("the %s name %q ends with a period", what, name), "remove it, or pass --allow-bad-names")
	}
	folded[strings.ToLower(name)] = name
	return accounts.CheckNew(what, name, false)
}

// planGroups grants the member's groups, and takes back those that the file has dropped.
func (p *teamPlan) planGroups(m team.Member, entry *ledgerEntry) {
	if m.Groups == nil {
		return
	}
	for _, group := range *m.Groups {
		if p.files.Group.Find(group) == nil && !p.triedGroups[group] {
			p.triedGroups[group] = true
			p.blame(m.GroupsLine, p.createGroup(group))
		}
		if p.join(m.Name, group) {
			p.note("join", m.Name, group)
		}
	}
	for _, group := range entry.groups {
		if !slices.Contains(*m.Groups, group) && p.leave(m.Name, group) {
			p.note("leave", m.Name, group)
		}
	}
	entry.groups = slices.Sorted(slices.Values(*m.Groups))
}

func (p *teamPlan) createGroup(name string) (err error) {
	if err := p.checkNewName("group", name, p.foldedGroups); err != nil {
		return err
	} else if p.directory.knows(groupDB, name) {
		return hint.With(fmt.Errorf("'%s' is a group of the directory service", name), "add its members there")
	}
	gid, pinned := p.file.GroupIDs[name]
	if !pinned {
		if gid, err = p.ids.take(idSearch{p.policy.groups, true, true}); err != nil {
			return err
		}
	} else if !p.ids.gidIsFree(gid) {
		return hint.With(fmt.Errorf("the gid %d of the group '%s' is taken", gid, name), "change it in group_ids, or leave it out")
	}
	p.addGroup(name, gid)
	p.note("create-group", name, "gid "+strconv.Itoa(gid))
	return nil
}

func (p *teamPlan) manages(entry ledgerEntry) bool {
	return entry.source == p.Source && p.files.Passwd.Find(entry.name).ID(accounts.IDField) == entry.uid
}

func (p *teamPlan) hasUnlockedUsers() bool {
	for row := range p.files.Ledger.Rows() {
		if entry := parseEntry(row); p.manages(entry) && !isLocked(p.files, entry.name, p.today) {
			return true
		}
	}
	return false
}

// planDropped deals with the source's users that the file does not list.
func (p *teamPlan) planDropped() {
	if len(p.problems)+len(p.file.Problems) > 0 {
		return
	}
	inFile := make(map[string]bool, len(p.file.Members))
	for _, m := range p.file.Members {
		inFile[m.Name] = true
	}
	spared := 0
	for _, row := range slices.Collect(p.files.Ledger.Rows()) {
		entry := parseEntry(row)
		if inFile[entry.name] || !p.manages(entry) {
			continue
		}
		entry.standing = cmp.Or(entry.standing, dropped)
		switch {
		case isLocked(p.files, entry.name, p.today):
		case p.Prune:
			p.blame(1, p.lock(&entry))
			entry.standing = pruned
		default:
			spared++
		}
		p.remember(entry)
	}
	if spared > 0 {
		p.warn("the source '%s' has users that the file does not list (%d); they can log in until it prunes", p.Source, spared)
	}
}
