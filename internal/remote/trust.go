package remote

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"sagent/internal/hint"
	"sagent/internal/shellwords"
	"sagent/internal/sshconfig"
)

// trust judges the key of one host.
type trust struct {
	client *Client
	host   sshconfig.Host
	name   string  // in known_hosts
	known  []entry // under that name
	// others vouch for a key if the name has none, but show no change: the name
	// without its port, and an address that another pod may have had.
	others     []entry
	principals []string
	refusal    error
}

// knownName is how known_hosts has a name of this host.
func knownName(host sshconfig.Host, name string) string {
	if host.Port != 22 {
		name = fmt.Sprintf("[%s]:%d", name, host.Port)
	}
	return cmp.Or(host.HostKeyAlias, name)
}

// trustFor fails if no key of the host could be accepted.
func (c *Client) trustFor(host sshconfig.Host, fallback string) (*trust, error) {
	t, err := c.readTrust(host, fallback)
	if err == nil && t.isEmpty() {
		err = t.mayLearn()
	}
	return t, err
}

func (c *Client) readTrust(host sshconfig.Host, fallback string) (*trust, error) {
	plain := cmp.Or(host.HostKeyAlias, host.HostName)
	t := &trust{client: c, host: host, name: knownName(host, host.HostName), principals: []string{plain}}
	var others []string
	if t.name != plain {
		others = append(others, plain)
	}
	if fallback = strings.ToLower(fallback); fallback != "" && host.HostKeyAlias == "" {
		others, t.principals = append(others, knownName(host, fallback)), append(t.principals, fallback)
	}
	for _, path := range slices.Concat(host.UserKnownHosts, host.GlobalKnownHosts) {
		file := c.knownHosts.get(path, readKnownHosts)
		if file.err != nil {
			return nil, forSSH{file.err}
		}
		t.known = append(t.known, file.lookUp(t.name)...)
		for _, name := range others {
			t.others = append(t.others, file.lookUp(name)...)
		}
	}
	if at := slices.IndexFunc(t.known, func(e entry) bool { return e.marker == "" }); at >= 0 {
		// ssh passes over a damaged line, and may know a newer type of key.
		if !slices.ContainsFunc(t.known, func(e entry) bool { return e.marker == "" && e.readable() }) {
			return nil, forSSH{fmt.Errorf("the built-in client cannot read its key at %s:%d", t.known[at].file, t.known[at].line)}
		}
		t.others = slices.DeleteFunc(t.others, func(e entry) bool { return e.marker != "@revoked" })
	}
	return t, nil
}

// isEmpty is true if no line of known_hosts could vouch for the host.
func (t *trust) isEmpty() bool {
	return !slices.ContainsFunc(slices.Concat(t.known, t.others), func(e entry) bool { return e.marker != "@revoked" })
}

// mayLearn is nil if a key that is not known may be accepted.
func (t *trust) mayLearn() error {
	if t.host.Strictness == sshconfig.Accept || t.host.Strictness == sshconfig.AcceptNew {
		return nil
	}
	err := hint.With(errors.New("its host key is not known"),
		"add it to known_hosts (in the chart, workerSsh.knownHosts); or trust each node's first key, at a terminal or with -o StrictHostKeyChecking=accept-new")
	if t.host.Strictness == sshconfig.Ask && t.client.canPrompt(t.host) {
		return forSSH{err}
	}
	return err
}

// algorithms puts first those for which a key is known, or the server would show another.
func (t *trust) algorithms() []string {
	rank := func(algorithm string) int {
		for i, entries := range [][]entry{t.known, t.others} {
			if slices.ContainsFunc(entries, func(e entry) bool {
				return (e.marker == "" && keyType(e.keyType) == keyType(plainAlgorithm(algorithm))) ||
					(e.marker == "@cert-authority" && strings.HasSuffix(algorithm, certSuffix))
			}) {
				return i
			}
		}
		return 2
	}
	all := keyAlgorithms(t.host.HostKeyAlgorithms)
	slices.SortStableFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	return all
}

func (t *trust) check(_ string, _ net.Addr, key ssh.PublicKey) error {
	t.refusal = t.judge(key)
	return t.refusal
}

func (t *trust) has(marker string, key ssh.PublicKey) bool {
	text := encodeKey(key)
	return slices.ContainsFunc(slices.Concat(t.known, t.others), func(e entry) bool { return e.marker == marker && e.key == text })
}

func (t *trust) judge(key ssh.PublicKey) error {
	cert, _ := key.(*ssh.Certificate)
	if cert != nil {
		key = cert.Key
	}
	certified := cert != nil && t.has("@cert-authority", cert.SignatureKey)
	switch {
	case t.has("@revoked", key), cert != nil && (t.has("@revoked", cert.SignatureKey) || t.has("@revoked", cert)):
		return hint.With(errors.New("its host key is revoked"), "give the worker a new host key")
	case tooShort(key, t.host.RSABits):
		return hint.With(errors.New("its RSA host key is shorter than RequiredRSASize"), "give the worker a new host key")
	case t.has("", key), certified && t.valid(cert):
		return nil
	case certified:
		// OpenSSH's releases differ about certificates with wildcards or no names.
		return forSSH{errors.New("its host certificate has expired, or is not for this name")}
	}
	if at := slices.IndexFunc(t.known, func(e entry) bool { return e.marker == "" }); at >= 0 {
		e := t.known[at]
		return hint.With(errors.New("its host key has changed"), fmt.Sprintf("somebody may be in the middle; if the key was replaced on purpose, remove %s:%d with: %s",
			e.file, e.line, shellwords.Join("ssh-keygen", "-R", t.name, "-f", e.file)))
	}
	if err := t.mayLearn(); err != nil {
		return err
	}
	t.learn(key)
	return nil
}

func (t *trust) valid(cert *ssh.Certificate) bool {
	return cert.CertType == ssh.HostCert && slices.Contains(keyAlgorithms(t.host.CASignatures), cert.Signature.Format) &&
		slices.ContainsFunc(t.principals, func(name string) bool { return new(ssh.CertChecker).CheckCert(name, cert) == nil })
}

func tooShort(key ssh.PublicKey, bits int) bool {
	if crypto, ok := key.(ssh.CryptoPublicKey); ok {
		public, isRSA := crypto.CryptoPublicKey().(*rsa.PublicKey)
		return isRSA && public.N.BitLen() < bits
	}
	return false
}

func (t *trust) learn(key ssh.PublicKey) {
	// A later key exchange on this connection must show the same key.
	t.known = append(t.known, entry{keyType: key.Type(), key: encodeKey(key)})
	if len(t.host.UserKnownHosts) == 0 {
		return
	}
	name := t.name
	if t.host.HashKnownHosts {
		name = hashName(name)
	}
	t.client.adding.Lock()
	defer t.client.adding.Unlock()
	if err := appendLine(t.host.UserKnownHosts[0], name+" "+key.Type()+" "+encodeKey(key)); err != nil && !t.client.warned {
		t.client.warned = true
		t.client.Warn(fmt.Errorf("cannot remember new host keys: %w", err))
	}
}
