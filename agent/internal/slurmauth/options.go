package slurmauth

import (
	"fmt"
	"strconv"
	"strings"

	"sagent/internal/hint"
)

// Options is a sackd command line, without what the daemon decides itself.
type Options struct {
	ConfServer, KeyFile, JWKSFile string

	rest     []string
	port     uint16 // where sackd takes pushes; 0 is SlurmdPort
	noPushes bool
	tls      bool
}

// longOptions are those of Slurm 26.05, and whether each takes a value.
var longOptions = map[string]bool{
	"--ca-cert-file": true, "--conf-server": true, "--jwks-file": true, "--key-file": true,
	"--port": true, "--disable-reconfig": false, "--systemd": false,
}

// ParseOptions sorts the words of a sackd command line. Words that it does not
// know are passed on as they are. getenv gives sackd's own variables.
func ParseOptions(words []string, getenv func(string) string) (Options, error) {
	o := Options{noPushes: getenv("SACKD_DISABLE_RECONFIG") != ""}
	port := getenv("SACKD_PORT")
	for i := 0; i < len(words); i++ {
		first := i
		name, value, hasValue := strings.Cut(words[i], "=")
		name = expandAbbreviation(name)
		if longOptions[name] && !hasValue {
			if i++; i == len(words) {
				return o, hint.With(fmt.Errorf("the sackd option %s has no value", name),
					"put the value after it in SACKD_OPTIONS or --sackd-arg")
			}
			value = words[i]
		}
		switch name {
		case "--conf-server":
			o.ConfServer = value
		case "--key-file":
			o.KeyFile = value
		case "--jwks-file":
			o.JWKSFile = value
		case "--systemd":
		default:
			o.noPushes = o.noPushes || name == "--disable-reconfig"
			o.tls = o.tls || name == "--ca-cert-file"
			if name == "--port" {
				port = value
			}
			o.keep(words[first : i+1])
		}
	}
	if port != "" {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return o, hint.With(fmt.Errorf("bad sackd port %q", port), "use a number up to 65535")
		}
		o.port = uint16(n)
	}
	return o, nil
}

// keep passes words on, except -D, which sackd refuses beside --systemd.
func (o *Options) keep(words []string) {
	if word := words[0]; strings.HasPrefix(word, "-") && strings.Contains(word, "D") && strings.Trim(word[1:], "Dv") == "" {
		if word = strings.ReplaceAll(word, "D", ""); word != "-" {
			o.rest = append(o.rest, word)
		}
		return
	}
	o.rest = append(o.rest, words...)
}

// expandAbbreviation expands a unique abbreviation, as getopt_long does.
func expandAbbreviation(name string) string {
	var matches []string
	for option := range longOptions {
		if len(name) > 2 && strings.HasPrefix(option, name) {
			matches = append(matches, option)
		}
	}
	if len(matches) == 1 {
		return matches[0]
	}
	return name
}

// CommandLine returns how sackd is run. The path must be absolute, since a
// reconfigure executes argv[0].
func (o Options) CommandLine(path string, controllers []Address) []string {
	return append([]string{path, "--systemd", "--conf-server", joinAddresses(controllers)}, o.rest...)
}

func joinAddresses(all []Address) string {
	texts := make([]string, len(all))
	for i, a := range all {
		texts[i] = a.String()
	}
	return strings.Join(texts, ",")
}
