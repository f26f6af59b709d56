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

// pairs returns a mapping's known fields, and the others' names as far as they can be guessed.
// Its own win over those that it merges with <<.
func (r *reader) pairs(n *yaml.Node, known []field) (all []pair, refused []field) {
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
			refused = append(refused, likelyField(key.Value, known))
		case has(f):
			r.ok(key.Line, doubledField(f))
			refused = append(refused, f)
		default:
			all = append(all, pair{f, key.Line, value})
		}
	}
	for _, other := range merged {
		if other.Kind != yaml.MappingNode {
			r.refuse(other.Line, "<< merges something other than a mapping", "give it the alias of a mapping")
			continue
		}
		more, alsoRefused := r.pairs(other, known)
		all = append(all, slices.DeleteFunc(more, func(p pair) bool { return has(p.field) })...)
		refused = append(refused, alsoRefused...)
	}
	return all, refused
}

// textOf returns all scalars below the nodes.
func textOf(nodes ...*yaml.Node) string {
	var text strings.Builder
	for _, n := range nodes {
		n = followAlias(n)
		text.WriteString(n.Value + " " + textOf(n.Content...))
	}
	return text.String()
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
	fields, refused := r.pairs(top, []field{usersField, groupIDsField})
	var users *yaml.Node
	for _, p := range fields {
		switch {
		case p.field == usersField:
			users, r.file.ListLine = p.value, p.line
		case isNull(p.value):
		case p.value.Kind != yaml.MappingNode:
			r.refuse(p.line, "group_ids is not a mapping", "write it as group_ids: {research: 3000}")
		default:
			for entry := range slices.Chunk(p.value.Content, 2) {
				r.pinGroup(entry[0].Line, clean(entry[0].Value), clean(followAlias(entry[1]).Value))
			}
		}
	}
	if users == nil {
		return nil
	}
	flawed := len(r.file.Problems) > 0
	err := r.readUsers(users)
	if flawed {
		r.markAllFlawed(0)
		// A wrong indentation may have moved users out of the list.
		r.mention(textOf(slices.DeleteFunc(slices.Clone(top.Content), func(n *yaml.Node) bool { return n == users })...), "")
	}
	if len(refused) == 0 && top.Content[len(top.Content)-1] != users {
		r.file.End = nil
	}
	return err
}

func (r *reader) readUsers(list *yaml.Node) (err error) {
	switch {
	case isNull(list) && list.Value == "":
		r.file.List = Bare
		return nil
	case isNull(list):
		return nil
	case list.Kind != yaml.SequenceNode:
		r.refuse(list.Line, "this is not a list of users", shape)
		return nil
	case len(list.Content) > MaxMembers:
		return errTooMany
	}
	r.file.List = Stated
	for _, user := range items(list) {
		end := &End{Line: user.Line}
		if user.Kind != yaml.MappingNode {
			r.refuse(user.Line, "this user has no fields", shape)
			r.mentionNameless(textOf(user), Member{})
		} else if end.Name, err = r.add(r.entryOf(user)); err != nil {
			return err
		} else if n := len(user.Content); n > 0 {
			end.Last = fieldOf(user.Content[n-2].Value, mappingFields()).access()
		}
		// A closing bracket shows that the entry is whole.
		if r.file.End = end; (list.Style|user.Style)&yaml.FlowStyle != 0 {
			r.file.End = nil
		}
	}
	return nil
}

func (r *reader) entryOf(user *yaml.Node) entry {
	e := entry{line: user.Line, problems: len(r.file.Problems), text: func() string { return textOf(user) }}
	fields, refused := r.pairs(user, mappingFields())
	for _, f := range refused {
		if e.unsure |= f.access(); f == nameField { // two users have run together
			e.unsure = allAccess
		}
	}
	for _, p := range fields {
		before := len(r.file.Problems)
		// Nothing at all after the colon is no null, but what remains of an emptied list.
		e.cells = append(e.cells, cell{p.field, p.line, r.values(p.field, p.value), isNull(p.value) && p.value.Value != ""})
		if len(r.file.Problems) > before {
			e.unsure |= p.field.access()
		}
	}
	return e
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
