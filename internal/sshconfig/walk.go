package sshconfig

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// walk collects the lines that apply to one host.
type walk struct {
	*Config
	alias, user string // as typed
	host        string // what Host lines match
	final       bool
	wantsFinal  bool
	active      []directive
}

// applying returns the lines for a host, in order, and its real name.
func (c *Config) applying(user, alias string) (active []directive, hostName string) {
	w := &walk{Config: c, alias: alias, user: user, host: alias}
	for _, f := range c.files {
		w.file(f)
	}
	if w.host = w.hostName(); !isAddress(w.host) {
		w.host = strings.ToLower(w.host)
	}
	if w.final = w.wantsFinal; w.final {
		for _, f := range c.files {
			w.file(f)
		}
	}
	return w.active, w.host
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func (w *walk) first(keyword string) string {
	if at := slices.IndexFunc(w.active, func(d directive) bool { return d.keyword == keyword }); at >= 0 {
		return w.active[at].values[0]
	}
	return ""
}

func (w *walk) hostName() string {
	if w.final {
		return w.host
	}
	return strings.NewReplacer("%%", "%", "%h", w.alias).Replace(cmp.Or(w.first("hostname"), "%h"))
}

func (w *walk) file(f file) {
	on := true
	for _, d := range f.linesFor(w.host) {
		switch {
		case d.keyword == "host":
			on = Matches(d.values, w.host)
		case d.keyword == "match":
			var understood bool
			if on, understood = w.match(d.values); !understood {
				w.active = append(w.active, d)
			}
		case d.keyword == "include" && on:
			for _, included := range d.included {
				w.file(included)
			}
		case d.keyword == "include":
			w.noteFinal(d.included)
		case on:
			w.active = append(w.active, d)
		}
	}
}

// noteFinal looks into files that do not apply, where `Match final` still asks for a second pass.
func (w *walk) noteFinal(files []file) {
	for _, f := range files {
		for _, d := range f.linesFor("") {
			if w.noteFinal(d.included); d.keyword == "match" {
				w.match(d.values)
			}
		}
	}
}

// match is sure of a criterion that it does not know only if another one fails.
func (w *walk) match(words []string) (matches, understood bool) {
	matches, understood = true, true
	for len(words) > 0 {
		criterion, negated := strings.CutPrefix(words[0], "!")
		criterion, list, joined := strings.Cut(criterion, "=")
		criterion, words = strings.ToLower(criterion), words[1:]
		bare := criterion == "all" || criterion == "final" || criterion == "canonical"
		if !bare && !joined {
			if len(words) == 0 {
				return false, false
			}
			list, words = words[0], words[1:]
		}
		holds, known := w.holds(criterion, list)
		w.wantsFinal = w.wantsFinal || (criterion == "final" && !negated)
		matches, understood = matches && (!known || holds != negated), understood && known
	}
	return matches && understood, understood || !matches
}

func (w *walk) holds(criterion, list string) (holds, known bool) {
	switch criterion {
	case "all":
		return true, true
	case "final", "canonical":
		return w.final, true
	case "host":
		return Matches(strings.Split(strings.ToLower(list), ","), strings.ToLower(w.hostName())), true
	case "originalhost":
		return Matches(strings.Split(strings.ToLower(list), ","), strings.ToLower(w.alias)), true
	case "user":
		return Matches(strings.Split(list, ","), cmp.Or(w.user, w.first("user"), w.User)), true
	case "localuser":
		return Matches(strings.Split(list, ","), w.User), true
	}
	return false, false
}
