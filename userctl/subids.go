package userctl

import (
	"cmp"
	"slices"
	"strconv"

	"sagent/userctl/internal/accounts"
)

// subordinateRule is what login.defs says about subordinate uids, or gids.
type subordinateRule struct {
	ids   idRange
	count int
	// deterministic makes a user's block follow from their uid. byUID stores it under that, and not their name.
	deterministic, byUID bool
}

// subordinatePool hands out blocks of subordinate ids as useradd does.
type subordinatePool struct {
	subordinateRule
	table *accounts.Table
	users idRange   // those who get any
	ahead []idRange // the blocks in use that the search has not passed
	read  bool
}

// give is false if a block is due, and there is no room for it.
func (p *subordinatePool) give(name string, uid int) bool {
	number := strconv.Itoa(uid)
	if !p.table.Present() || p.count == 0 || !p.users.has(uid) || p.table.Find(name) != nil || p.table.Find(number) != nil {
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

// next takes the uid's own block, or else the first gap that is wide enough.
func (p *subordinatePool) next(uid int) (first int, ok bool) {
	if p.deterministic {
		slot := uid - p.users.first
		return p.ids.first + slot*p.count, slot < (p.ids.last-p.ids.first+1)/p.count
	}
	if !p.read {
		for row := range p.table.Rows() {
			p.ahead = append(p.ahead, idRange{row.ID(1), row.ID(1) + row.ID(2) - 1})
		}
		slices.SortFunc(p.ahead, func(a, b idRange) int { return cmp.Compare(a.first, b.first) })
		p.read = true
	}
	for len(p.ahead) > 0 && p.ahead[0].first < p.ids.first+p.count {
		p.ids.first, p.ahead = max(p.ids.first, p.ahead[0].last+1), p.ahead[1:]
	}
	first = p.ids.first
	p.ids.first += p.count
	return first, p.ids.first-1 <= p.ids.last
}
