package kubespec

import "regexp"

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// Expand replaces $(NAME) and $$ as the kubelet does.
func Expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		if value, set := env[found[2:len(found)-1]]; set {
			return value
		}
		return found
	})
}
