//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"sagent/e2e/lab"
)

// TestSSHSettings has the built-in client and the system's ssh meet each
// set-up, on a real sshd, and expects the same verdict of both.
func TestSSHSettings(t *testing.T) {
	c := newCluster(t)
	host := c.adopt(c.Start(t.Context(), lab.Spec{Name: "plain", Command: []string{"tini", "--", "sleep", "infinity"}}))
	c.laptop.sh(`mkdir /shared/k; cd /shared/k; key() { ssh-keygen -q -N "${3-}" -t $2 -f $1; }
key user-ca ed25519; key host-ca ecdsa; key host-ed ed25519; key host-rsa rsa; key other ed25519
key ed ed25519; key rsa rsa; key certified ecdsa; key locked ed25519 sesame
cat ed.pub rsa.pub locked.pub >authorized
ssh-keygen -q -s user-ca -I test -n root certified.pub
ssh-keygen -q -s host-ca -I test -h -n worker-0 host-ed.pub
cat >sshd_config <<E
Port 22
Port 2222
HostKey /shared/k/host-ed
HostKey /shared/k/host-rsa
HostCertificate /shared/k/host-ed-cert.pub
AuthorizedKeysFile /shared/k/authorized
TrustedUserCAKeys /shared/k/user-ca.pub
PerSourcePenalties no
PasswordAuthentication no
AcceptEnv LC_*
E`)
	worker := c.adopt(c.StartWorker(t.Context(), "worker-0", host.Node, "sh", "-c", "mkdir /run/sshd; exec /usr/sbin/sshd -D -f /shared/k/sshd_config"))
	worker.await("ss -Hltn 'sport = 22' | grep .")
	// The first ssh in the PATH notes that it was used.
	c.laptop.sh(`rm -r /root/.ssh; printf '#!/bin/sh\ntouch /tmp/handed\nexec /usr/bin/ssh "$@"\n' >/usr/local/bin/ssh; chmod +x /usr/local/bin/ssh`)

	const start = `rm -rf ~/.ssh /tmp/handed /etc/ssh/ssh_config.d/*; mkdir -m 700 ~/.ssh; cd ~/.ssh; k=/shared/k
know() { echo "$1 $(cat $k/$2.pub)" >>known_hosts; }; config() { printf '%s\n' "$@" >>config; }
agent() { eval "$(ssh-agent)" >/dev/null; trap 'kill $SSH_AGENT_PID' EXIT; ssh-add -q "$@"; }
`
	const key, known = "install -m 600 $k/ed id_ed25519; ", "know worker-0 host-ed; "
	for _, tc := range []struct {
		name, setUp string
		refusal     string // "" for success
		handed      bool
	}{
		{"the usual files", key + known, "", false},
		{"an RSA key", "config 'IdentityFile /shared/k/rsa';" + known, "", false},
		{"the agent", known + "agent $k/other $k/rsa", "", false},
		{"IdentitiesOnly with the agent", known + "agent $k/ed; cp $k/ed.pub .; config 'IdentitiesOnly yes' 'IdentityFile %d/.ssh/ed.pub'", "", false},
		{"IdentitiesOnly bars the agent's key", known + "agent $k/ed; config 'IdentitiesOnly yes' \"IdentityFile $k/other\"", "did not let root in", false},
		{"a certificate", known + "config \"IdentityFile $k/certified\"", "", false},
		{"a certificate for the agent's key", known + "install -m 600 $k/certified c; agent c; rm c; config \"CertificateFile $k/certified-cert.pub\"", "", false},
		{"a certificate in the agent", known + "agent $k/certified", "", false},
		{"a key that others can read", known + "install -m 644 $k/ed id_ed25519; config 'GSSAPIAuthentication no'", "others can read it", false},
		{"a passphrase", known + "install -m 600 $k/locked id_ed25519; printf '#!/bin/sh\\necho sesame\\n' >ask; chmod +x ask; export SSH_ASKPASS=~/.ssh/ask SSH_ASKPASS_REQUIRE=force", "", true},
		{"a forbidden type of key", known + "config \"IdentityFile $k/rsa\" \"IdentityFile $k/other\" 'PubkeyAcceptedAlgorithms -rsa*'", "did not let root in", false},
		{"Include, Match and a port", key + "know '[worker-0]:2222' host-ed; mkdir d; config 'Include d/*'; printf 'Match host work*\\nPort 2222\\n' >d/a", "", false},
		{"the system's config", known + "echo \"IdentityFile $k/ed\" >/etc/ssh/ssh_config.d/a.conf", "", false},
		{"another user", key + known + "config 'User stranger'", "did not let stranger in", false},
		{"a hashed name", key + known + "ssh-keygen -qHf known_hosts >/dev/null 2>&1", "", false},
		{"only the RSA host key is known", key + "know worker-0 host-rsa; config 'UpdateHostKeys no'", "", false},
		{"a host CA", key + "know '@cert-authority worker-*' host-ca", "", false},
		{"a host CA and a port", key + "know '@cert-authority *' host-ca; config 'Port 2222'", "", false},
		{"a host CA for other names", key + "know '@cert-authority *,!worker-0' host-ca; config 'StrictHostKeyChecking yes'", "not known", false},
		{"a certificate for another name", key + "know '@cert-authority *' host-ca; config 'HostKeyAlias x' 'StrictHostKeyChecking yes'", "verification failed", true},
		{"a revoked CA", key + "know '@cert-authority *' host-ca; know '@revoked *' host-ca", "revoked", false},
		{"a revoked key", key + known + "know '@revoked *' host-ed", "revoked", false},
		{"an unknown key", key, "StrictHostKeyChecking=accept-new", false},
		{"a changed key", key + "know worker-0 other; config 'StrictHostKeyChecking accept-new'", "ssh-keygen -R worker-0", false},
		{"a changed key of another type", key + "know worker-0 certified; config 'StrictHostKeyChecking accept-new'", "has changed", false},
		{"a changed key that is known without the port", key + "know worker-0 host-rsa; know '[worker-0]:2222' rsa; config 'Port 2222' 'HostKeyAlgorithms rsa-sha2-512'", "has changed", false},
		{"no known_hosts", key + "know worker-0 other; config 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null'", "", false},
		{"chosen algorithms", key + known + "config 'Ciphers aes256-ctr' 'KexAlgorithms ecdh-sha2-nistp384' 'MACs hmac-sha2-512'", "", false},
		{"an algorithm that only ssh has", key + known + "config 'KexAlgorithms sntrup761x25519-sha512@openssh.com'", "", true},
		{"ProxyJump", key + known + "know hop host-ed; config 'Host worker-0' 'ProxyJump hop' 'Host hop' 'HostName worker-0'", "", true},
		{"a ProxyCommand that fails", key + known + "config 'ProxyCommand false'", "UNKNOWN port", true},
		{"GSSAPI", key + known + "config 'GSSAPIAuthentication yes'", "", true},
		{"Match exec", key + known + "config 'Match exec true' 'Port 1'", "port 1", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := node{c.Laptop, t}.Shell(t.Context(), start+tc.setUp+`
ours=0; sagent instance-login -w worker-0 -c hostname || ours=$?
theirs=0; /usr/bin/ssh worker-0 true 2>/dev/null || theirs=$?
echo $ours $theirs $(ls /tmp/handed 2>/dev/null)`)
			want := "plain\n0 0"
			if tc.refusal != "" {
				want = "255 255"
			}
			if tc.handed {
				want += " /tmp/handed"
			}
			if r.Stdout != want+"\n" {
				t.Errorf("got\n%s%s\nwant\n%s", r.Stdout, r.Stderr, want)
			}
			contains(t, r.Stderr, tc.refusal)
		})
	}

	const il = "sagent instance-login -w worker-0 "
	// ssh accepts what was learnt, even after a last line without an end.
	for _, port := range []int{22, 2222} {
		c.laptop.prints(start+key+fmt.Sprintf(`printf '# mine' >known_hosts; config 'Port %d'
for i in 1 2; do %s -o StrictHostKeyChecking=accept-new -- true; done; cut -c1-3 known_hosts
ssh -o StrictHostKeyChecking=yes worker-0 hostname`, port, il), "# m\n|1|\nworker-0")
	}
	// Here ssh itself would go on.
	changed := start + key + "know worker-0 other; config 'StrictHostKeyChecking no'; " + il + "-- true"
	c.laptop.fails(changed, 255, "has changed")
	c.laptop.fails(changed+" 2>/dev/null || "+il+"-o Compression=yes -- true", 255, "HAS CHANGED")
	c.laptop.fails(start+key+"know worker-0 other; config 'Match exec true' 'StrictHostKeyChecking no'; "+il+"-- true", 255, "HAS CHANGED")
	// An agent that waits for a click.
	c.laptop.fails(start+known+`printf '#!/bin/sh\nexec sleep 30\n' >ask; chmod +x ask; SSH_ASKPASS=~/.ssh/ask SSH_ASKPASS_REQUIRE=force agent -c $k/ed
timeout -s KILL 20 `+il+"--connect-timeout 1 -- true", 255, "no SSH login within 1s")
	c.laptop.prints(start+key+known+"LC_NAME=C "+il+"-o 'SetEnv LC_PAPER=C' -- printenv LC_NAME LC_PAPER", "C\nC")
	c.laptop.fails(start+key+known+"config 'ProxyCommand false'; PATH=/none /usr/bin/"+il+"-- true", 255, "proxycommand (/root/.ssh/config:1)", "install openssh-client")
}
