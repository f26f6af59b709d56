package remote

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"sagent/internal/sshconfig"
)

// choose applies a list from the config, which may add to the defaults (+),
// take from them (-) or go before them (^). weak ones count only when asked for.
func choose(list string, defaults, weak []string) (chosen []string) {
	if list == "" {
		return defaults
	}
	patterns := strings.Split(strings.TrimLeft(list, "+-^"), ",")
	switch list[0] {
	case '-':
		return slices.DeleteFunc(slices.Clone(defaults), func(name string) bool { return sshconfig.Matches(patterns, name) })
	case '+':
		patterns = slices.Concat(defaults, patterns)
	case '^':
		patterns = slices.Concat(patterns, defaults)
	}
	all := slices.Concat(defaults, weak)
	for _, pattern := range patterns {
		for _, name := range all {
			if sshconfig.Matches([]string{pattern}, name) && !slices.Contains(chosen, name) {
				chosen = append(chosen, name)
			}
		}
	}
	return chosen
}

// keyAlgorithms has OpenSSH's order, so that both clients learn the same key of a host.
func keyAlgorithms(list string) []string {
	return choose(list, []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoSKED25519v01, ssh.CertAlgoSKECDSA256v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
	}, []string{ssh.CertAlgoRSAv01, ssh.KeyAlgoRSA})
}

const certSuffix = "-cert-v01@openssh.com"

// plainAlgorithm is the algorithm with which a certificate's key signs.
func plainAlgorithm(algorithm string) string {
	plain, isCert := strings.CutSuffix(algorithm, certSuffix)
	if isCert && strings.HasPrefix(plain, "sk-") {
		plain += "@openssh.com"
	}
	return plain
}

// keyType is the type of key, or of certificate, that an algorithm needs.
func keyType(algorithm string) string {
	for _, hash := range []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256} {
		if suffix, ok := strings.CutPrefix(algorithm, hash); ok {
			return ssh.KeyAlgoRSA + suffix
		}
	}
	return algorithm
}

func algorithmsFor(host sshconfig.Host) (ssh.Config, error) {
	good, weak := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	c := ssh.Config{
		KeyExchanges: choose(host.KeyExchanges, good.KeyExchanges, weak.KeyExchanges),
		Ciphers:      choose(host.Ciphers, good.Ciphers, weak.Ciphers),
		MACs:         choose(host.MACs, good.MACs, weak.MACs),
	}
	// To the library, an empty list would mean its defaults.
	if len(c.KeyExchanges) == 0 || len(c.Ciphers) == 0 || len(c.MACs) == 0 || len(keyAlgorithms(host.HostKeyAlgorithms)) == 0 {
		return c, forSSH{errors.New("the ssh config allows only algorithms that the built-in client lacks")}
	}
	return c, nil
}
