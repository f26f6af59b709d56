package remote

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"sagent/internal/hint"
	"sagent/internal/shellwords"
	"sagent/internal/sshconfig"
)

// login is one attempt to authenticate. It asks for ssh only where that has
// something more to try, since failures add up to a ban of the whole login pod.
type login struct {
	host      sshconfig.Host
	canPrompt bool
	asRoot    bool // the caller is root
	signers   []ssh.Signer
	files     []keySource // of the keys that are not only in the agent
	problems  []string
	sshMay    bool // ssh has a key or a method that this client lacks
	tried     bool
}

// keySource says which file a key came from.
type keySource struct {
	key  ssh.PublicKey
	path string
}

// loginFor orders the keys as ssh does: those that the config names and the
// agent has, the agent's others, and then the files. Certificates go before their keys.
func (c *Client) loginFor(host sshconfig.Host) *login {
	// From OpenSSH 10.4 a config can turn on ML-DSA keys, which the library lacks.
	l := &login{host: host, canPrompt: c.canPrompt(host), asRoot: c.config.UID == 0, sshMay: strings.Contains(host.KeyAlgorithms, "mldsa")}
	inAgent := c.agents.get(host.Agent, askAgent)
	var named, fromFiles []ssh.Signer
	var certs []*ssh.Certificate
	for _, path := range host.CertificateFiles {
		certs = append(certs, c.keyFiles.get(path, readKeyFile).cert)
	}
	for _, path := range host.IdentityFiles {
		k := c.keyFiles.get(path, readKeyFile)
		if len(host.CertificateFiles) == 0 {
			certs = append(certs, k.cert)
		}
		before := len(named)
		for _, s := range inAgent {
			if k.public != nil && sameKey(baseKey(s.PublicKey()), k.public) {
				named = append(named, s)
			}
		}
		if k.signer != nil {
			fromFiles, l.files = append(fromFiles, k.signer), append(l.files, keySource{k.public, path})
		} else if k.problem != nil && len(named) == before {
			l.problems = append(l.problems, k.problem.Error())
			l.sshMay = l.sshMay || k.foreign || (k.locked && l.canPrompt)
		}
	}
	if !host.IdentitiesOnly {
		named = append(named, inAgent...)
	}
	for _, s := range slices.Concat(named, fromFiles) {
		l.addWith(s, certs)
	}
	return l
}

func (l *login) addWith(s ssh.Signer, certs []*ssh.Certificate) {
	for _, cert := range certs {
		if cert == nil {
			continue
		}
		if certified, err := ssh.NewCertSigner(cert, s); err == nil { // it is for this key
			l.add(certified)
		}
	}
	l.add(s)
}

// add takes a key once, and only with the algorithms that the config allows.
func (l *login) add(s ssh.Signer) {
	key := s.PublicKey()
	var allowed []string
	for _, algorithm := range keyAlgorithms(l.host.KeyAlgorithms) {
		if keyType(algorithm) == key.Type() {
			allowed = append(allowed, plainAlgorithm(algorithm))
		}
	}
	signer, ok := s.(ssh.AlgorithmSigner)
	if !ok || tooShort(baseKey(key), l.host.RSABits) || l.offers(key) {
		return
	}
	if limited, err := ssh.NewSignerWithAlgorithms(watchedSigner{signer, l}, allowed); err == nil {
		l.signers = append(l.signers, limited)
	}
}

// watchedSigner notices an agent that refuses. It does so for a key that is
// tied to certain hosts, which only ssh can prove.
type watchedSigner struct {
	ssh.AlgorithmSigner
	login *login
}

func (s watchedSigner) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signature, err := s.AlgorithmSigner.SignWithAlgorithm(random, data, algorithm)
	if err != nil {
		s.login.sshMay, s.login.problems = true, append(s.login.problems, "the agent did not sign")
	}
	return signature, err
}

func (l *login) next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	offers := func(method string) bool { return slices.Contains(state.AllowedMethods, method) }
	if !l.tried && offers("publickey") {
		l.tried = true
		return ssh.PublicKeys(l.signers...), nil
	}
	l.tried = true
	l.sshMay = l.sshMay || len(state.PartialSuccessMethods) > 0 || (l.host.GSSAPI && offers("gssapi-with-mic")) ||
		(l.canPrompt && (offers("password") || offers("keyboard-interactive")))
	return nil, errors.New("no method is left")
}

func (l *login) failure(message, fix string) error {
	if l.asRoot {
		fix = "name a key that the workers accept in the chart's workerSsh.keyRef (not with a jail), or " + fix
	}
	err := hint.With(errors.New(strings.Join(append([]string{message}, l.problems...), "; ")), fix)
	if l.sshMay {
		return forSSH{err}
	}
	return err
}

func (l *login) refused() error {
	var tried []string
	for _, s := range l.signers {
		name := "the agent's " + ssh.FingerprintSHA256(baseKey(s.PublicKey()))
		if at := slices.IndexFunc(l.files, func(f keySource) bool { return sameKey(f.key, baseKey(s.PublicKey())) }); at >= 0 {
			name = l.files[at].path
		}
		tried = append(tried, name)
	}
	return l.failure(fmt.Sprintf("sshd did not let %s in with any key (tried: %s)", l.host.User, strings.Join(slices.Compact(tried), ", ")),
		fmt.Sprintf("add this to the authorized_keys of %s on the workers: %s", l.host.User, l.keyToAuthorize()))
}

// longestShownKey leaves out RSA keys, which would fill the screen.
const longestShownKey = 260

// keyToAuthorize prefers a file's key, which is still there when the agent has gone.
func (l *login) keyToAuthorize() string {
	key, command := baseKey(l.signers[0].PublicKey()), "ssh-add -L"
	if at := slices.IndexFunc(l.files, func(f keySource) bool { return l.offers(f.key) }); at >= 0 {
		key, command = l.files[at].key, shellwords.Join("ssh-keygen", "-y", "-f", l.files[at].path)
	}
	if line := key.Type() + " " + encodeKey(key); len(line) <= longestShownKey {
		return line
	}
	return "what `" + command + "` prints"
}

func (l *login) offers(key ssh.PublicKey) bool {
	return slices.ContainsFunc(l.signers, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), key) })
}

func (l *login) noKey() error {
	l.sshMay = l.sshMay || l.canPrompt || l.host.GSSAPI
	return l.failure("you have no SSH key", "make a key with ssh-keygen, and add its .pub file to authorized_keys on the workers")
}
