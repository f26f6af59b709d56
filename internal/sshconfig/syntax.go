package sshconfig

import "strings"

// SplitLine returns a config line's keyword, in lower case, and its values.
// It follows OpenSSH's rules; a line that it would refuse has no keyword.
func SplitLine(line string) (keyword string, values []string) {
	line = strings.Trim(line, " \t\n")
	end := strings.IndexAny(line, " \t=")
	if end <= 0 || line[0] == '#' {
		return "", nil
	}
	rest := strings.TrimPrefix(strings.TrimLeft(line[end:], " \t"), "=")
	values, ok := splitValues(rest)
	if !ok {
		return "", nil
	}
	return strings.ToLower(strings.Trim(line[:end], `"`)), values
}

func splitValues(text string) (values []string, ok bool) {
	var value []byte
	var quote byte
	inValue := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case !inValue && c == '#':
			return values, true
		case c == '\\' && i+1 < len(text) && (strings.IndexByte(`'"\`, text[i+1]) >= 0 || (quote == 0 && text[i+1] == ' ')):
			i++
			value, inValue = append(value, text[i]), true
		case quote == 0 && (c == ' ' || c == '\t'):
			if inValue {
				values = append(values, string(value))
			}
			value, inValue = nil, false
		case quote == 0 && (c == '"' || c == '\''):
			quote, inValue = c, true
		case quote != 0 && c == quote:
			quote = 0
		default:
			value, inValue = append(value, c), true
		}
	}
	if inValue {
		values = append(values, string(value))
	}
	return values, quote == 0
}

// Quote makes one value of any text without a newline.
func Quote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
}
