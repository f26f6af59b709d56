package team

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (r *reader) readJSON(text string) error {
	if err := checkSize(text); err != nil {
		return err
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		before, next := text[:max(syntax.Offset-1, 0)], "correct the line"
		switch {
		case strings.HasPrefix(text[len(before):], "/"), strings.HasPrefix(text[len(before):], "#"):
			next = "JSON has no comments: remove it, or use YAML"
		case strings.HasSuffix(strings.TrimSpace(before), ","):
			next = "JSON allows no comma after the last item: remove it"
		}
		r.refuse(1+strings.Count(before, "\n"), "this is not valid JSON: "+syntax.Error(), next)
		return nil
	}
	tokens := json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	return r.readTree((&jsonTree{tokens: tokens, text: text, line: 1}).next())
}

// jsonTree turns valid JSON into YAML's nodes, which know their lines. YAML's
// own parser would refuse some of JSON's escapes.
type jsonTree struct {
	tokens       *json.Decoder
	text         string
	offset, line int
}

func (t *jsonTree) next() *yaml.Node {
	token, _ := t.tokens.Token() // the text is valid
	end := int(t.tokens.InputOffset())
	t.line, t.offset = t.line+strings.Count(t.text[t.offset:end], "\n"), end
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: t.line}
	switch token := token.(type) {
	case nil:
		n.Tag, n.Value = nullTag, "null"
	case json.Delim:
		if n.Kind, n.Style = yaml.MappingNode, yaml.FlowStyle; token == '[' {
			n.Kind = yaml.SequenceNode
		}
		for t.tokens.More() {
			n.Content = append(n.Content, t.next())
		}
		_, _ = t.tokens.Token() // the closing bracket
	default:
		n.Value = fmt.Sprint(token)
	}
	return n
}
