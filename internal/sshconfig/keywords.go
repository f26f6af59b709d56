package sshconfig

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

func newName(keyword string) string {
	switch keyword {
	case "pubkeyacceptedkeytypes":
		return "pubkeyacceptedalgorithms"
	case "identityfile2":
		return "identityfile"
	}
	return keyword
}

func addsUp(keyword string) bool {
	return keyword == "identityfile" || keyword == "certificatefile" || keyword == "sendenv"
}

// leavesOpen is true for a time of "none", after which a later line still counts.
func leavesOpen(d directive) bool {
	return (d.keyword == "connecttimeout" || d.keyword == "serveraliveinterval") && d.values[0] == "none"
}

// set reports whether the line is honoured.
func (h *Host) set(d directive) bool {
	value := d.values
	if len(value) == 0 {
		return false
	}
	word := strings.ToLower(value[0])
	switch d.keyword {
	case "hostname": // the walk has applied it
		return !strings.Contains(strings.NewReplacer("%%", "", "%h", "").Replace(value[0]), "%")
	case "user":
		h.User = cmp.Or(h.User, value[0])
		return !strings.ContainsAny(value[0], "%$")
	case "port":
		return number(&h.Port, word) && h.Port > 0 && h.Port < 1<<16
	case "addressfamily":
		h.Network = map[string]string{"any": "tcp", "inet": "tcp4", "inet6": "tcp6"}[word]
		return h.Network != ""
	case "identityfile":
		h.IdentityFiles = append(h.IdentityFiles, value[0])
	case "certificatefile":
		h.CertificateFiles = append(h.CertificateFiles, value[0])
	case "identitiesonly":
		return flag(&h.IdentitiesOnly, word)
	case "identityagent":
		h.Agent = value[0]
	case "batchmode":
		return flag(&h.BatchMode, word)
	case "gssapiauthentication":
		// Distributions turn it on for everybody, so that alone is no wish.
		return flag(&h.GSSAPI, word) && (d.system || !h.GSSAPI)
	case "preferredauthentications":
		return strings.HasPrefix(word, "publickey")
	case "stricthostkeychecking":
		h.Strictness = map[string]Strictness{
			"ask": Ask, "yes": Refuse, "true": Refuse, "accept-new": AcceptNew, "no": Accept, "false": Accept, "off": Accept,
		}[word]
		return h.Strictness != ""
	case "userknownhostsfile":
		h.UserKnownHosts = value
	case "globalknownhostsfile":
		h.GlobalKnownHosts = value
	case "hashknownhosts":
		return flag(&h.HashKnownHosts, word)
	case "hostkeyalias":
		h.HostKeyAlias = word
	case "requiredrsasize":
		return number(&h.RSABits, word)
	case "connecttimeout":
		return interval(&h.ConnectTimeout, word)
	case "serveraliveinterval":
		h.AliveInterval = new(time.Duration)
		return interval(h.AliveInterval, word)
	case "serveralivecountmax":
		return number(&h.AliveCount, word)
	case "escapechar":
		if h.Escape = 0; len(value[0]) == 1 {
			h.Escape = value[0][0]
		}
		return h.Escape != 0 || word == "none"
	case "sendenv":
		for _, pattern := range value {
			if taken, ok := strings.CutPrefix(pattern, "-"); ok {
				h.sendEnv = slices.DeleteFunc(h.sendEnv, func(p string) bool { return glob(taken, p) })
			} else {
				h.sendEnv = append(h.sendEnv, pattern)
			}
		}
	case "setenv":
		return h.setEnv(value)
	default:
		if list := h.algorithms(d.keyword); list != nil {
			*list = value[0]
			return true
		}
		return changesNothing(d.keyword, word)
	}
	return true
}

// setEnv keeps the first value of each name.
func (h *Host) setEnv(entries []string) bool {
	for _, entry := range entries {
		name, _, ok := strings.Cut(entry, "=")
		if !ok || strings.ContainsAny(entry, "%$") {
			return false
		}
		if !slices.ContainsFunc(h.Env, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") }) {
			h.Env = append(h.Env, entry)
		}
	}
	return true
}

func (h *Host) algorithms(keyword string) *string {
	switch keyword {
	case "ciphers":
		return &h.Ciphers
	case "macs":
		return &h.MACs
	case "kexalgorithms":
		return &h.KeyExchanges
	case "hostkeyalgorithms":
		return &h.HostKeyAlgorithms
	case "pubkeyacceptedalgorithms":
		return &h.KeyAlgorithms
	case "casignaturealgorithms":
		return &h.CASignatures
	}
	return nil
}

// changesNothing is true for a feature that is turned off, and for the details
// of one that needs another line to be turned on. All else is for ssh.
func changesNothing(keyword, word string) bool {
	switch keyword {
	case "proxycommand", "proxyjump", "controlpath", "remotecommand", "knownhostscommand", "revokedhostkeys", "pkcs11provider":
		return word == "none"
	case "forwardagent", "forwardx11", "compression", "tunnel", "checkhostip", "verifyhostkeydns", "canonicalizehostname",
		"hostbasedauthentication", "gssapidelegatecredentials", "gssapikeyexchange", "permitlocalcommand", "updatehostkeys",
		"visualhostkey", "stdinnull", "forkafterauthentication", "nohostauthenticationforlocalhost", "enableescapecommandline",
		"obscurekeystroketiming":
		return word == "no" || word == "false"
	case "pubkeyauthentication", "tcpkeepalive":
		return word == "yes" || word == "true"
	case "connectionattempts":
		return word == "1"
	case "loglevel":
		return !strings.HasPrefix(word, "debug")
	case "passwordauthentication", "kbdinteractiveauthentication", "challengeresponseauthentication", "kbdinteractivedevices",
		"numberofpasswordprompts", "addkeystoagent", "securitykeyprovider", // ssh gets whatever needs a person
		"controlmaster", "controlpersist", "forwardx11trusted", "forwardx11timeout", "xauthlocation", "gatewayports",
		"exitonforwardfailure", "clearallforwardings", "tunneldevice", "localcommand", "canonicaldomains", "canonicalizemaxdots",
		"canonicalizefallbacklocal", "gssapikexalgorithms", "gssapitrustdns", "hostbasedacceptedalgorithms", "hostbasedkeytypes",
		"enablesshkeysign", "fingerprinthash", "syslogfacility", "requesttty", "ignoreunknown", "protocol", "useroaming",
		"warnweakcrypto", "proxyusefdpass", "permitremoteopen", "streamlocalbindmask", "streamlocalbindunlink", "canonicalizepermittedcnames":
		return true
	}
	return false
}

func flag(to *bool, word string) bool {
	*to = word == "yes" || word == "true"
	return *to || word == "no" || word == "false"
}

func number(to *int, word string) bool {
	n, err := strconv.ParseUint(word, 10, 31)
	*to = int(n)
	return err == nil
}

// interval reads OpenSSH's times, such as 90, 1h30 and 1w. The fractions of its newest releases are left to ssh.
func interval(to *time.Duration, word string) bool {
	units := map[string]int{"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
	total, valid := 0, word != ""
	for valid && word != "" {
		rest := strings.TrimLeft(word, "0123456789")
		unit, n := rest[:min(1, len(rest))], 0
		valid = number(&n, word[:len(word)-len(rest)]) && units[unit] > 0
		total, word = total+n*units[unit], rest[len(unit):]
		valid = valid && total <= math.MaxInt32
	}
	*to = time.Duration(total) * time.Second
	return valid
}
