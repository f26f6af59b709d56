package remote

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"sagent/internal/sshconfig"
)

// keyFile is what an IdentityFile gives. Any part may be missing.
type keyFile struct {
	public ssh.PublicKey
	signer ssh.Signer
	cert   *ssh.Certificate
	// problem says why there is no signer. It never has the file's content.
	problem error
	// locked keys need a passphrase, and foreign ones a token or another parser.
	locked, foreign bool
}

func readPublic(path string) ssh.PublicKey {
	text, _ := sshconfig.ReadFile(path) // most of these files do not exist
	key, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(text))
	return key
}

func readKeyFile(path string) (k keyFile) {
	// The file may be a public key or a certificate, whose private half is in the agent.
	if k.public = readPublic(path); k.public != nil {
		if k.cert, _ = k.public.(*ssh.Certificate); k.cert != nil {
			k.public = k.cert.Key
		}
		return k
	}
	k.public = readPublic(path + ".pub")
	k.cert, _ = readPublic(path + "-cert.pub").(*ssh.Certificate)
	text, err := sshconfig.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return k
	} else if k.problem = err; err != nil {
		return k
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o077 != 0 && ownedByCaller(info) {
		k.problem = fmt.Errorf("%s is ignored, since others can read it", path)
		return k
	}
	k.signer, err = ssh.ParsePrivateKey([]byte(text))
	if missing, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if k.locked, k.problem = true, fmt.Errorf("%s has a passphrase and is not in the agent", path); missing.PublicKey != nil {
			k.public = missing.PublicKey
		}
	} else if err != nil {
		k.foreign, k.problem = true, fmt.Errorf("the built-in client cannot use %s", path)
	} else {
		k.public = k.signer.PublicKey()
	}
	return k
}

// agentKeys sign through one connection, which the library shares safely.
type agentKeys []ssh.Signer

const agentLimit = 5 * time.Second

// askAgent takes an agent that is gone or silent for an empty one.
func askAgent(socket string) agentKeys {
	if socket == "" {
		return nil
	}
	conn, err := net.DialTimeout("unix", socket, agentLimit)
	if err != nil {
		return nil
	}
	silent := time.AfterFunc(agentLimit, func() { _ = conn.Close() })
	defer silent.Stop()
	signers, _ := agent.NewClient(conn).Signers()
	return signers
}

func sameKey(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}

// baseKey is the key in a certificate, or the key itself. An agent's keys come unparsed.
func baseKey(key ssh.PublicKey) ssh.PublicKey {
	parsed, err := ssh.ParsePublicKey(key.Marshal())
	if cert, ok := parsed.(*ssh.Certificate); ok {
		return cert.Key
	} else if err != nil {
		return key
	}
	return parsed
}

func ownedByCaller(info os.FileInfo) bool {
	owner, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(owner.Uid) == os.Getuid()
}
