package team

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const nullTag = "!!null"

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == nullTag }

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// pair is an entry of a mapping.
type pair struct {
	field field
	line  int
	value *yaml.Node
}

// pairs returns a mapping's known fields. Its own win over those that it merges with <<.
func (r *reader) pairs(n *yaml.Node, known []field) (all []pair) {
	has := func(f field) bool { return slices.ContainsFunc(all, func(p pair) bool { return p.field == f }) }
	var merged []*yaml.Node
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := entry[0], followAlias(entry[1])
		switch f := fieldOf(key.Value, known); {
		case key.Tag == "!!merge":
			merged = append(merged, items(value)...)
		case f == "" && (value.Anchor != "" || strings.HasPrefix(key.Value, "x-")) && slices.Contains(known, usersField):
			// It only holds something for aliases.
		case f == "":
			r.ok(key.Line, unknownField(key.Value, known))
		case has(f):
			r.ok(key.Line, doubledField(f))
		default:
			all = append(all, pair{f, key.Line, value})
		}
	}
	for _, other := range merged {
		if other.Kind != yaml.MappingNode {
			r.refuse(other.Line, "<< merges something other than a mapping", "give it the alias of a mapping")
			continue
		}
		for _, p := range r.pairs(other, known) {
			if !has(p.field) {
				all = append(all, p)
			}
		}
	}
	return all
}

// items takes anything but a list for a list of one.
func items(n *yaml.Node) (all []*yaml.Node) {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		all = append(all, followAlias(item))
	}
	return all
}

const shape = "write a list under users, each with a name: users: [{name: alice}]"

// readTree reads a mapping with the users, or the list of them alone. top is nil in a file of comments.
func (r *reader) readTree(top *yaml.Node) error {
	switch {
	case top == nil:
		return nil
	case top.Kind != yaml.MappingNode:
		return r.readUsers(top)
	}
	for _, p := range r.pairs(top, []field{usersField, groupIDsField}) {
		switch {
		case isNull(p.value):
		case p.field == usersField:
			if err := r.readUsers(p.value); err != nil {
				return err
			}
		case p.value.Kind != yaml.MappingNode:
			r.refuse(p.line, "group_ids is not a mapping", "write it as group_ids: {research: 3000}")
		default:
			for entry := range slices.Chunk(p.value.Content, 2) {
				r.pinGroup(entry[0].Line, clean(entry[0].Value), clean(followAlias(entry[1]).Value))
			}
		}
	}
	return nil
}

func (r *reader) readUsers(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		r.refuse(list.Line, "this is not a list of users", shape)
		return nil
	} else if len(list.Content) > MaxMembers {
		return errTooMany()
	}
	for _, user := range items(list) {
		if user.Kind != yaml.MappingNode {
			r.refuse(user.Line, "this user has no fields", shape)
			continue
		}
		var cells []cell
		for _, p := range r.pairs(user, memberFields()) {
			// A null leaves the field out. Nothing at all after the colon is what remains of an emptied list.
			if !isNull(p.value) || p.value.Value == "" {
				cells = append(cells, cell{p.field, p.line, r.values(p.field, p.value)})
			}
		}
		if err := r.add(user.Line, cells); err != nil {
			return err
		}
	}
	return nil
}

// values flattens lists, since an alias often stands for several keys.
func (r *reader) values(f field, n *yaml.Node) (all []value) {
	switch {
	case n.Kind == yaml.MappingNode:
		r.refuse(n.Line, string(f)+" holds a mapping", "put a value that has ': ' in it in quotes")
		return []value{{"", n.Line}}
	case isNull(n):
		return []value{{"", n.Line}}
	case n.Kind == yaml.ScalarNode:
		return []value{{n.Value, n.Line}}
	}
	for _, item := range items(n) {
		all = append(all, r.values(f, item)...)
	}
	return all
}
