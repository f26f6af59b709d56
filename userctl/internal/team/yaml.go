package team

import (
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sagent/internal/hint"
)

// maxNodes is 40 for each user of the largest team. It bounds the parser's memory.
const maxNodes = 40 * MaxMembers

// checkSize refuses, without parsing, what parsing would take long to refuse.
func checkSize(text string) error {
	names := 0
	for _, label := range []string{"name:", `"name":`} {
		for rest := text; names <= MaxMembers; {
			before, after, ok := strings.Cut(rest, label)
			if !ok {
				break
			}
			line := before[strings.LastIndexByte(before, '\n')+1:]
			if lead := strings.TrimRight(line, " \t-"); !strings.Contains(line, "#") && (lead == "" || strings.ContainsAny(lead[len(lead)-1:], "{,")) {
				names++
			}
			rest = after
		}
	}
	if names > MaxMembers {
		return errTooMany
	}
	marks := 0
	for _, mark := range []string{",", ":", "- ", "-\n", "? ", "[", "{"} {
		marks += strings.Count(text, mark)
	}
	if marks > maxNodes {
		return errTooDense
	}
	return nil
}

func (r *reader) readYAML(text string) error {
	if err := checkSize(text); err != nil {
		return err
	}
	// Text from a web page has no-break spaces where YAML needs real ones.
	text = strings.NewReplacer(":\u00a0", ": ", "-\u00a0", "- ").Replace(text)
	var top *yaml.Node
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return r.readTree(top)
		case err != nil:
			r.refuseYAML(text, err)
			return nil
		case isNull(document.Content[0]):
		case top != nil:
			r.refuse(document.Line, "a second YAML document starts here", "list all users in one")
			return nil
		default:
			top = document.Content[0]
		}
		if size := (expansion{}).of(top); size.nodes > maxNodes || size.bytes > MaxSize {
			return hint.With(errors.New("its aliases expand to more than the limits allow"), "write the values out, or use fewer aliases")
		}
	}
}

func (r *reader) refuseYAML(text string, err error) {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		number, reason, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		message = reason
	}
	next := "check the indentation, and put a value with ': ' or a leading sign in quotes"
	lines := strings.SplitN(text, "\n", line+3)
	for i := max(line-1, 0); i < min(line+2, len(lines)); i++ { // the parser may blame the line before
		if rest := strings.TrimLeft(lines[i], " "); strings.HasPrefix(rest, "\t") || strings.HasPrefix(rest, "\u00a0") {
			line, message, next = i+1, "the line is indented with a tab or a no-break space", "use plain spaces"
			break
		}
	}
	r.refuse(line, "this is not valid YAML: "+message, next)
}

type extent struct{ nodes, bytes int }

// expansion measures a tree as it would be with each alias written out.
type expansion map[*yaml.Node]extent

func (known expansion) of(n *yaml.Node) extent {
	if n == nil {
		return extent{}
	} else if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if size, ok := known[n]; ok {
		return size
	}
	tooMuch := extent{maxNodes + 1, MaxSize + 1}
	if n.Anchor != "" {
		known[n] = tooMuch // which is what an alias inside its own anchor comes to
	}
	size := extent{1, len(n.Value)}
	for _, child := range n.Content {
		part := known.of(child)
		size = extent{min(size.nodes+part.nodes, tooMuch.nodes), min(size.bytes+part.bytes, tooMuch.bytes)}
	}
	if n.Anchor != "" {
		known[n] = size
	}
	return size
}
