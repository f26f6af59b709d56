package summary

import (
	"bytes"

	"sagent/taskinfo/internal/binding"
)

// undoubler drops the second copy of each record in a log that has every line
// twice, as one does that two log handlers write. Two steps in a row can print
// the same line too, so it holds records back until the start of the log shows which it is.
type undoubler struct {
	pass    func(*binding.Task) error
	state   doubling
	held    []repeated
	last    []byte // the text of the last record
	dropped bool
}

type doubling int

const (
	undecided doubling = iota
	single
	doubled
)

// repeated is a record that came several times in a row.
type repeated struct {
	task  binding.Task
	times int
}

func (u *undoubler) add(t *binding.Task, text []byte) error {
	if u.state == single {
		return u.pass(t)
	}
	same := bytes.Equal(text, u.last)
	u.last = append(u.last[:0], text...)
	if u.state == undecided && !same {
		if err := u.decide(false); err != nil {
			return err
		}
	}
	switch {
	case u.state != undecided:
		if u.dropped = same && !u.dropped; u.dropped {
			return nil
		}
		return u.pass(t)
	case same:
		u.held[len(u.held)-1].times++
	default:
		u.held = append(u.held, repeated{*t, 1})
	}
	return nil
}

// decide passes on what is held, if two ranks have each come twice, or any record has not, or the log has ended.
func (u *undoubler) decide(ended bool) error {
	if len(u.held) == 0 {
		return nil
	}
	const mostHeld = 100
	first, last, step := u.held[0], u.held[len(u.held)-1], 1
	switch even := last.times%2 == 0; {
	case even && binding.Value(last.task.Rank) != binding.Value(first.task.Rank):
		u.state, step = doubled, 2
	case even && !ended && len(u.held) < mostHeld:
		return nil
	default:
		u.state = single
	}
	held := u.held
	u.held = nil
	for _, r := range held {
		for range r.times / step {
			if err := u.pass(&r.task); err != nil {
				return err
			}
		}
	}
	return nil
}
