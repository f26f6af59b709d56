//go:build e2e

package e2e

import (
	"os"
	"slices"
	"testing"

	"sagent/e2e/lab"
)

// readableSecrets prints each file that the caller can read and that holds one of the tests' secrets.
const readableSecrets = `grep -Rls -D skip -e hush-hush -e 'BEGIN OPENSSH PRIVAT[E]' /etc/{slurm*,ssh*,sssd,team*} /run/ /srv/ /tmp/ || true`

// openSecrets makes secrets of each kind with mode 0644, and returns the flags that mount them read-only.
func (c cluster) openSecrets(key, hostKeys, team string) []string {
	c.t.Helper()
	c.laptop.sh("ssh-keygen -q -t ed25519 -N '' -f /shared/host_key")
	check(c.t, lab.Project(c.Path("open-key"), "slurm.key", []byte("hush-hush, the first key")))
	check(c.t, lab.Project(c.Path("open-hosts"), "ssh_host_ed25519_key", []byte(c.laptop.sh("cat /shared/host_key")+"\n")))
	check(c.t, lab.Project(c.Path("open-team"), "team.yaml", []byte("# hush-hush\nusers:\n  - name: tess\n    uid: 3000\n")))
	return []string{
		"--volume", c.Path("open-key") + ":" + key + ":ro", "--env", "SAGENT_SLURM_KEY=" + key + "/slurm.key",
		"--volume", c.Path("open-hosts") + ":" + hostKeys + ":ro", "--env", "SAGENT_HOST_KEY_DIR=" + hostKeys,
		"--volume", c.Path("open-team") + ":" + team + ":ro", "--env", "SAGENT_USERS=" + team + "/team.yaml",
		"--volume", c.file("sssd.conf", "# hush-hush\n"+localSSSD) + ":/etc/sssd/sssd.conf:ro",
	}
}

func (c cluster) aliceReadsNoSecret(login node) {
	c.t.Helper()
	login.await("sagent status --ready")
	login.awaitStatus(`"state":"applied"`)
	login.awaitStatus(`"root_only":false`)
	login.await("createuser alice --without-internal-ssh --ssh-key-file /shared/laptop.pub")
	c.laptop.prints(aliceRuns(readableSecrets), "")

	// The daemon still follows them.
	check(c.t, lab.Project(c.Path("open-key"), "slurm.key", []byte("hush-hush, the second key")))
	check(c.t, lab.Project(c.Path("open-team"), "team.yaml", []byte("# hush-hush\nusers:\n  - name: tom\n    uid: 3001\n")))
	c.laptop.prints(aliceRuns(readableSecrets), "")
	login.awaitStatus(`"waiting":true`)
	login.await("id tom")
	c.laptop.prints(aliceRuns(readableSecrets)+"; ssh-keyscan -qt ed25519 login | cut -d' ' -f3", c.laptop.sh("cut -d' ' -f2 /shared/host_key.pub"))
	lacks(c.t, login.sh("sagent status"), "users can read")
}

func TestSecretsAreHiddenByTheirDirectory(t *testing.T) {
	c := newCluster(t)
	login := c.start(lab.Login{Flags: c.openSecrets("/srv/key/volume", "/srv/hosts/volume", "/srv/team/volume")})
	c.aliceReadsNoSecret(login)
	contains(t, login.log(), "closed /srv/key", "closed /etc/sssd")
}

func TestSecretsAreCoveredWithSysAdmin(t *testing.T) {
	c := newCluster(t)
	flags := slices.Concat(c.openSecrets("/etc/slurm-key", "/etc/ssh-host-keys", "/etc/team"), []string{
		"--cap-add", "SYS_ADMIN", "--security-opt", "apparmor=unconfined", "--volume", c.file("ca.pem", "public") + ":/etc/sssd/ca.pem:ro",
	})
	login := c.start(lab.Login{Flags: flags})
	c.aliceReadsNoSecret(login)
	c.laptop.prints(aliceRuns("cat /etc/sssd/ca.pem"), "public")
	contains(t, login.log(), "covered /etc/slurm-key", "covered /etc/sssd/sssd.conf")
}

func TestSecretsAreHiddenInAJail(t *testing.T) {
	j := newCluster(t).withJail()
	j.fill()
	login := j.pod(lab.Login{Flags: j.openSecrets("/run/key", "/run/hosts", "/tmp/team")})
	j.aliceReadsNoSecret(login)

	// The jail's own host key.
	second := j.pod(lab.Login{Name: "login-b"})
	second.await("sagent status --ready")
	const key = "/mnt/jail/etc/ssh/ssh_host_ed25519_key"
	second.sh("chmod 644 " + key)
	second.await("[ $(stat -c %a " + key + ") = 640 ]")
	j.laptop.fails(sshAs("alice@login-b", "cat /etc/ssh/ssh_host_ed25519_key"), 1, "Permission denied")
}

// Slinky's layout. Slurm's commands look for their config in the directory that gets closed.
func TestSlurmWorksBesideAClosedKey(t *testing.T) {
	c := newCluster(t)
	c.controller()
	key, err := os.ReadFile(c.Path("secret/slurm.key"))
	check(t, err)
	login := c.start(lab.Login{
		Args:  []string{"--slurm-key", "/etc/slurm/slurm.key"},
		Flags: []string{"--mount", "type=tmpfs,destination=/etc/slurm,notmpcopyup", "--volume", c.file("open.key", string(key)) + ":/etc/slurm/slurm.key:ro"},
	})
	login.awaitSlurm()
	login.addAlice()
	c.laptop.sh(aliceRuns("test ! -r /etc/slurm/slurm.key; sinfo; sbatch -Q --wrap true"))
}

func TestOnlyRootLogsInWhileASecretIsOpen(t *testing.T) {
	c := newCluster(t)
	c.controller()
	key, err := os.ReadFile(c.Path("secret/slurm.key"))
	check(t, err)
	check(t, lab.Project(c.Path("secret"), "slurm.key", key))
	config := c.file("own.conf", "Match User alice\nDenyUsers nobody\nAllowUsers alice\nMatch User root\nAuthorizedKeysCommand /bin/cat /shared/laptop.pub\nAuthorizedKeysCommandUser root\n")
	team := c.file("team.yaml", "users:\n  - name: alice\n    ssh_keys: ["+c.laptop.sh("cat /shared/laptop.pub")+"]\n")
	login := c.start(lab.Login{
		Args:  []string{"--users", "/etc/team.yaml"},
		Flags: []string{"--volume", config + ":/etc/ssh/sshd_config.d/own.conf:ro", "--volume", team + ":/etc/team.yaml:ro"},
	})
	login.awaitStatus(`"state":"applied"`)
	login.await("sagent status --ready")
	c.laptop.fails("ssh -n -o LogLevel=info alice@login true", 255, "only root may log in", "Permission denied")
	contains(t, c.laptop.sh("ssh -n root@login sagent status"), "degraded", "only root may log in, since users can read the Slurm key "+lab.KeyPath, "defaultMode: 0400")
	login.loggedOnce("only root may log in")

	// The team file keeps nobody out.
	c.setSecret(key)
	c.laptop.await(aliceRuns("true"))
	contains(t, login.sh("sagent status"), "degraded", "users can read the team file /etc/team.yaml")
	check(t, os.Chmod(team, 0o400))
	login.awaitSlurm()

	// It holds again after a swap, even while the sshd config is bad. Sessions go on.
	s := c.connect("cat")
	c.file("own.conf", "Nonsense yes\n")
	login.awaitStatus("sshd refuses its config")
	check(t, lab.Project(c.Path("secret"), "slurm.key", key))
	c.laptop.awaitRefusal(aliceRuns("true"))
	s.isAlive()
	login.neverRestarted("sshd")
}
