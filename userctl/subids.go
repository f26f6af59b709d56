package userctl

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"sagent/userctl/internal/accounts"
)

// subordinateRule is what login.defs says about subordinate uids, or gids.
type subordinateRule struct {
	ids   IDRange
	count int
	// deterministic makes a user's block follow from their uid. byUID stores it under that, and not their name.
	deterministic, byUID bool
}

// subordinatePool hands out blocks of subordinate ids as useradd does, but none that covers an id in use.
// The block's owner could act as that user or group.
type subordinatePool struct {
	subordinateRule
	table *accounts.Table
	users IDRange    // those who get any
	inUse []block    // real ids
	taken blockIndex // those and the table's blocks, made on first use
}

func (d *draft) giveSubordinateIDs(a Account) {
	for _, p := range []*subordinatePool{&d.subUIDs, &d.subGIDs} {
		if !p.table.Present() {
			continue
		}
		// A directory's ids and those of other nodes cannot be listed, and often lie just above shadow's default start.
		if (d.ids.pod.Own || d.directory.isInUse()) && p.ids.First == defaultPolicy().subUIDs.ids.First {
			continue
		}
		if p.taken == nil {
			p.inUse = d.idsInUse()
		}
		if !p.allocate(a.Name, a.UID) {
			d.warnOnce("no subordinate ids are left for some users; if they need any, raise SUB_UID_MAX and SUB_GID_MAX in /etc/login.defs")
		}
	}
}

// allocate is false if a block is due, and there is no room for it.
func (p *subordinatePool) allocate(name string, uid int) bool {
	if p.taken == nil {
		p.taken = newBlockIndex(append(blocksOf(p.table), p.inUse...))
	}
	number := strconv.Itoa(uid)
	if p.count == 0 || !p.users.has(uid) || p.table.Find(name) != nil || p.table.Find(number) != nil {
		return true
	}
	first, ok := p.next(uid)
	if p.byUID {
		name = number
	}
	if ok {
		p.table.Put(name, strconv.Itoa(first), strconv.Itoa(p.count))
	}
	return ok
}

// idsInUse are those that a user or group has or had, and those that one may get.
func (d *draft) idsInUse() (all []block) {
	d.ids.reserveHomeOwners()
	ids := slices.Collect(maps.Keys(d.ids.reserved))
	for row := range d.files.Passwd.Rows() {
		ids = append(ids, row.ID(accounts.IDField), row.ID(accounts.GIDField))
	}
	for row := range d.files.Group.Rows() {
		ids = append(ids, row.ID(accounts.IDField))
	}
	for _, id := range ids {
		all = append(all, block{IDRange: IDRange{id, id}})
	}
	return append(all, block{IDRange: d.ids.pod.IDs}, block{IDRange: d.policy.users}, block{IDRange: d.policy.groups})
}

// next takes the uid's own block, or else the first gap that is wide enough.
func (p *subordinatePool) next(uid int) (first int, ok bool) {
	if p.deterministic {
		first = p.ids.First + (uid-p.users.First)*p.count
		last := first + p.count - 1
		return first, last <= p.ids.Last && p.taken.overlap(IDRange{first, last}) == nil
	}
	for {
		first = p.ids.First
		other := p.taken.overlap(IDRange{first, first + p.count - 1})
		if other == nil {
			p.ids.First += p.count
			return first, p.ids.First-1 <= p.ids.Last
		}
		p.ids.First = other.Last + 1
	}
}

// subordinateOwner names the user who has id in a block of theirs, or returns "".
func (d *draft) subordinateOwner(id int) string {
	if d.subordinates == nil {
		d.subordinates = newBlockIndex(append(blocksOf(d.files.SubUID), blocksOf(d.files.SubGID)...))
	}
	if b := d.subordinates.overlap(IDRange{id, id}); b != nil {
		return b.owner
	}
	return ""
}

type block struct {
	IDRange
	owner string
}

func blocksOf(table *accounts.Table) (all []block) {
	for row := range table.Rows() {
		if first, count := row.ID(1), row.ID(2); first >= 0 && count > 0 {
			all = append(all, block{IDRange{first, first + count - 1}, row[0]})
		}
	}
	return all
}

// blockIndex has blocks in order, without those that lie inside another.
type blockIndex []block

func newBlockIndex(blocks []block) blockIndex {
	slices.SortStableFunc(blocks, func(a, b block) int { return cmp.Compare(a.First, b.First) })
	index := blockIndex{}
	for _, b := range blocks {
		if n := len(index); n == 0 || b.Last > index[n-1].Last {
			index = append(index, b)
		}
	}
	return index
}

// overlap returns a block that shares an id with r, or nil.
func (x blockIndex) overlap(r IDRange) *block {
	i, _ := slices.BinarySearchFunc(x, r.First, func(b block, id int) int { return cmp.Compare(b.Last, id) })
	if i == len(x) || x[i].First > r.Last {
		return nil
	}
	return &x[i]
}
