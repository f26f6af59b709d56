package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sagent/internal/hint"
	"sagent/internal/slurm"
)

// Selection chooses workers. The values of one field add up, and the fields
// narrow one another, except that Workers wins over Instances. Each value may be a list.
type Selection struct {
	// Among Workers and Exclude, a value with a slash names a file of such lists, as it does for srun.
	Workers, Instances, Jobs, Partitions, States, Exclude []string
	// All stands for every node that sinfo lists.
	All bool
}

// SelectionError is a mistake in how a Selection is written.
type SelectionError struct{ error }

func (e SelectionError) Unwrap() error { return e.error }

func selectionError(message, next string) error {
	return SelectionError{hint.With(errors.New(message), next)}
}

// Nodes returns each chosen worker once, and at least one. It asks Slurm only
// for what needs it, and connects to no worker.
func (s Selection) Nodes(ctx context.Context) ([]string, error) {
	// The old script takes an empty -w or -i for one that is not given.
	if len(splitLists(s.Workers)) > 0 {
		s.Instances = nil
	} else if len(splitLists(s.Instances)) > 0 {
		s.Workers = nil
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	excluded, err := expand(s.Exclude)
	if err != nil {
		return nil, err
	}
	var nodes []string
	narrowed := false
	for _, selector := range []struct {
		given bool
		find  func() ([]string, error)
	}{
		{s.Workers != nil, func() ([]string, error) { return expand(s.Workers) }},
		{s.Instances != nil, func() ([]string, error) { return onInstances(ctx, s.Instances) }},
		{s.Jobs != nil, func() ([]string, error) { return ofJobs(ctx, splitLists(s.Jobs)) }},
		{s.Partitions != nil || s.States != nil, func() ([]string, error) {
			return inPartitionsAndStates(ctx, splitLists(s.Partitions), splitLists(s.States))
		}},
		{s.All, func() ([]string, error) { return everyNode(ctx) }},
	} {
		if !selector.given {
			continue
		}
		found, err := selector.find()
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && s.Workers != nil && !narrowed {
			return nil, selectionError(strings.Join(s.Workers, ", ")+" names no worker", "put a name or a host list on each line")
		} else if narrowed {
			found = filterHosts(nodes, found, true)
		}
		nodes, narrowed = found, true
	}
	if err := checkExcluded(ctx, excluded, nodes); err != nil {
		return nil, err
	}
	return uniqueWorkers(filterHosts(nodes, excluded, false))
}

// check refuses an empty selector: an unset variable must not widen the selection.
func (s Selection) check() error {
	given := s.All
	for i, values := range [][]string{s.Workers, s.Instances, s.Jobs, s.Partitions, s.States} {
		if given = given || values != nil; values != nil && len(splitLists(values)) == 0 {
			return selectionError([]string{"-w", "-i", "-j", "-p", "--state"}[i]+" is empty", "pass -w WORKER or -i INSTANCE_ID, or check the variable that it came from")
		}
	}
	if !given {
		return selectionError("no worker is named", "pass -w WORKER or -i INSTANCE_ID, or choose with -j, -p, --state or --all")
	}
	for _, id := range splitLists(s.Jobs) {
		if strings.Trim(id, "0123456789_+") != "" || id[0] < '0' || id[0] > '9' {
			return selectionError(fmt.Sprintf("%.80q is not a job's id", id), "use one that squeue shows, such as 41, 41_3 or 41+1")
		}
	}
	return nil
}

func uniqueWorkers(nodes []string) ([]string, error) {
	seen := make(map[string]bool, len(nodes))
	nodes = slices.DeleteFunc(nodes, func(name string) bool {
		defer func() { seen[name] = true }()
		return seen[name]
	})
	if len(nodes) == 0 {
		return nil, hint.With(errors.New("no node is left by all the selectors together"), "they narrow one another; try each with --list")
	} else if len(nodes) > slurm.HostLimit {
		return nil, SelectionError{slurm.ErrTooManyHosts}
	}
	for _, name := range nodes {
		if err := checkWorker(name); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func splitLists(values []string) []string {
	return strings.FieldsFunc(cleanPasted(strings.Join(values, ",")), func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) })
}

// cleanPasted undoes what editors and chat programs do to a pasted list.
func cleanPasted(text string) string {
	return strings.NewReplacer("\uFEFF", "", "\u200B", "", "\u00A0", " ").Replace(text)
}

func expand(lists []string) (names []string, err error) {
	for _, list := range lists {
		read := expandOne
		if strings.Contains(list, "/") && !strings.HasPrefix(list, "-") {
			read = readList
		}
		more, err := read(cleanPasted(list))
		if names = append(names, more...); err == nil && len(names) > slurm.HostLimit {
			err = slurm.ErrTooManyHosts
		}
		if err != nil {
			return nil, SelectionError{err}
		}
	}
	return names, nil
}

func expandOne(list string) ([]string, error) {
	names, err := slurm.ExpandHosts(strings.TrimSpace(list))
	for _, name := range names {
		if err := checkWorker(name); err != nil {
			return nil, err
		}
	}
	return names, err
}

// filterHosts returns the nodes that are among others, or those that are not. A user's name does not count.
func filterHosts(nodes, others []string, among bool) []string {
	host := func(name string) string { return strings.ToLower(name[strings.LastIndexByte(name, '@')+1:]) }
	set := make(map[string]bool, len(others))
	for _, name := range others {
		set[host(name)] = true
	}
	return slices.DeleteFunc(nodes, func(name string) bool { return set[host(name)] != among })
}

// checkWorker refuses a name that ssh could take for anything but one host.
func checkWorker(name string) error {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	if strings.ContainsAny(name, "[,") {
		return hint.With(fmt.Errorf("%q is a list of workers", name), "name one worker")
	}
	if name == "" || !strings.Contains(first, name[:1]) || strings.Trim(name, first+".:@-") != "" ||
		strings.Contains(name, "@-") || strings.HasSuffix(name, "@") {
		return hint.With(fmt.Errorf("%q is not a worker's name", name), "use a name that `sinfo -N` lists")
	}
	return nil
}
