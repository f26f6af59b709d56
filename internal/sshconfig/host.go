package sshconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Strictness is what StrictHostKeyChecking does with a host that is not known.
type Strictness string

// The values of StrictHostKeyChecking.
const (
	Ask       Strictness = "ask"
	Refuse    Strictness = "yes"
	AcceptNew Strictness = "accept-new"
	Accept    Strictness = "no"
)

// Host is the settings for one connection. Paths are expanded.
type Host struct {
	// Alias is the name as it was typed.
	Alias, HostName, User string
	Port                  int
	Network               string // for net.Dial

	IdentityFiles, CertificateFiles []string
	IdentitiesOnly                  bool
	Agent                           string // its socket, or ""
	GSSAPI, BatchMode               bool

	Strictness                       Strictness
	UserKnownHosts, GlobalKnownHosts []string
	HashKnownHosts                   bool
	HostKeyAlias                     string
	RSABits                          int

	// The algorithm lists are as they were written, or "".
	Ciphers, MACs, KeyExchanges                    string
	HostKeyAlgorithms, KeyAlgorithms, CASignatures string

	ConnectTimeout time.Duration
	AliveInterval  *time.Duration
	AliveCount     int
	Escape         byte // 0 for none
	// Env holds NAME=VALUE entries to send.
	Env []string

	// Lacking names a line that asks for more than these fields can say, or is "".
	Lacking string
	// Proxied is true when something else resolves HostName, and Opaque when lines may apply that were not seen to.
	Proxied, Opaque bool
	// OtherHostKeys is true when ssh also takes host keys from a command or from DNS.
	OtherHostKeys bool

	sendEnv []string
}

// For returns the settings for [USER@]HOST.
func (c *Config) For(target string) Host {
	at := strings.LastIndexByte(target, '@')
	h := Host{
		Alias: target[at+1:], User: target[:max(at, 0)], Port: 22, Network: "tcp", Agent: "SSH_AUTH_SOCK",
		Strictness: Ask, RSABits: 1024, AliveCount: 3, Escape: '~',
		UserKnownHosts:   []string{"~/.ssh/known_hosts", "~/.ssh/known_hosts2"},
		GlobalKnownHosts: []string{c.SystemDir + "/ssh_known_hosts", c.SystemDir + "/ssh_known_hosts2"},
	}
	var active []directive
	active, h.HostName = c.applying(h.User, h.Alias)
	var seen []string
	for _, d := range active {
		// The first value wins.
		if d.keyword = newName(d.keyword); leavesOpen(d) || (!addsUp(d.keyword) && slices.Contains(seen, d.keyword)) {
			continue
		}
		seen = append(seen, d.keyword)
		if !h.set(d) {
			h.Lacking = cmp.Or(h.Lacking, fmt.Sprintf("%s (%s)", cmp.Or(d.keyword, "a line"), d.place))
			h.Proxied = h.Proxied || slices.Contains([]string{"proxycommand", "proxyjump"}, d.keyword)
			h.OtherHostKeys = h.OtherHostKeys || slices.Contains([]string{"knownhostscommand", "verifyhostkeydns"}, d.keyword)
			h.Opaque = h.Opaque || slices.Contains([]string{"canonicalizehostname", "match", ""}, d.keyword)
		}
	}
	h.User = cmp.Or(h.User, c.User)
	if h.IdentityFiles == nil {
		h.IdentityFiles = []string{"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ecdsa_sk", "~/.ssh/id_ed25519", "~/.ssh/id_ed25519_sk"}
	}
	if name, ok := strings.CutPrefix(h.Agent, "$"); h.Agent == "SSH_AUTH_SOCK" || (ok && !strings.HasPrefix(name, "{")) {
		h.Agent = c.Getenv(name)
	} else {
		h.Agent = strings.Join(c.expandAll(&h, []string{h.Agent}), "")
	}
	h.IdentityFiles, h.CertificateFiles = c.expandAll(&h, h.IdentityFiles), c.expandAll(&h, h.CertificateFiles)
	h.UserKnownHosts, h.GlobalKnownHosts = c.expandAll(&h, h.UserKnownHosts), c.expandAll(&h, h.GlobalKnownHosts)
	h.Env = append(slices.DeleteFunc(slices.Clone(c.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !Matches(h.sendEnv, name)
	}), h.Env...)
	return h
}

// expandAll leaves out "none" and repeats.
func (c *Config) expandAll(h *Host, paths []string) (expanded []string) {
	for _, path := range paths {
		full, ok := c.expand(h, path)
		if !ok {
			h.Lacking = cmp.Or(h.Lacking, "the path "+path)
		} else if !strings.EqualFold(path, "none") && !slices.Contains(expanded, full) {
			expanded = append(expanded, full)
		}
	}
	return expanded
}

// expand fills in ~, ${VARIABLE} and the usual tokens.
func (c *Config) expand(h *Host, path string) (string, bool) {
	var full strings.Builder
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = "%d/" + rest
	} else if strings.HasPrefix(path, "~") {
		return "", false
	}
	for path != "" {
		value, rest := path[:1], path[1:]
		if inner, ok := strings.CutPrefix(path, "${"); ok {
			var name string
			if name, rest, ok = strings.Cut(inner, "}"); !ok {
				return "", false
			}
			value = c.Getenv(name)
		} else if path[0] == '%' {
			value, rest = c.token(h, rest[:min(1, len(rest))]), rest[min(1, len(rest)):]
		}
		if value == "" {
			return "", false
		}
		full.WriteString(value)
		path = rest
	}
	return full.String(), true
}

func (c *Config) token(h *Host, letter string) string {
	switch letter {
	case "%":
		return "%"
	case "d":
		return c.Home
	case "h":
		return h.HostName
	case "i":
		return strconv.Itoa(c.UID)
	case "k":
		return cmp.Or(h.HostKeyAlias, h.Alias)
	case "n":
		return h.Alias
	case "p":
		return strconv.Itoa(h.Port)
	case "r":
		return h.User
	case "u":
		return c.User
	}
	return ""
}
