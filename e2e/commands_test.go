//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const utils = "/opt/soperator_utils/"

// asAlice runs a command line on the login pod, in a login shell of alice's.
func asAlice(command string) string { return "ssh alice@login " + quote("bash -lc "+quote(command)) }

func TestCreateUser(t *testing.T) {
	c := newCluster(t).sharingAccounts()
	c.controller()
	login := c.login()
	login.awaitSlurm()
	login.sh("createuser alice --with-sudo --with-docker --ssh-key-file /shared/laptop.pub")
	c.workers(login)
	c.laptop.prints(asAlice("id -nG; ssh worker-0 hostname; srun -w worker-1 id -un"), "alice sudo users docker\nworker-0\nalice")
	login.prints("cd ~alice; stat -c '%n %U %a' . .ssh .ssh/* .profile; cut -d' ' -f1,3 .ssh/authorized_keys", strings.Join([]string{
		". alice 700", ".ssh alice 700", ".ssh/authorized_keys alice 600", ".ssh/id_ecdsa alice 600", ".ssh/id_ecdsa.pub alice 644",
		".profile alice 644", "ssh-ed25519 user@laptop", "ecdsa-sha2-nistp256 alice@soperator-internal",
	}, "\n"))

	// Soperator's own call, here through sudo's PATH.
	c.laptop.prints(asAlice(`echo | sudo soperator-createuser svc --home /opt/soperator-home/svc --gecos "" | tail -1`),
		"User 'svc' created. Home: /opt/soperator-home/svc. Added to groups: sudo, docker.")
	login.prints("createuser bob --without-sudo --without-docker --without-internal-ssh </shared/laptop.pub | tail -1; ls ~bob/.ssh",
		"User 'bob' created. Home: /home/bob.\nauthorized_keys")
	login.sh("createuser dan </shared/laptop.pub")
	c.laptop.prints("ssh bob@login id -nG; ssh dan@login id -nG", "bob users\ndan users")
	c.laptop.fails("ssh dan@login sudo -n true", 1)

	login.sh(`printf 'open sesame\nopen sesame\n\n' | createuser carol --with-password`)
	login.prints(`su bob -c "echo 'open sesame' | su carol -c 'id -un'" 2>/dev/null`, "carol")
	login.fails(`su bob -c "echo wrong | su carol -c true"`, 1)
	login.fails("su bob -c 'createuser eve'", 1, "only root")

	before := login.sh("cat /shared/etc/{passwd,group,shadow,gshadow} ~alice/.ssh/*")
	login.fails("createuser alice </dev/null", 1, "already exists")
	login.fails("createuser mallory --home /home/alice </dev/null", 1, "is the home of 'alice'")
	login.prints("cat /shared/etc/{passwd,group,shadow,gshadow} ~alice/.ssh/*", before)
	login.sh("test -L /etc/passwd; grpck -r /shared/etc/group /shared/etc/gshadow; pwck -rq /shared/etc/passwd /shared/etc/shadow")
}

func TestCreateUserBesideUseradd(t *testing.T) {
	c := newCluster(t)
	// Under --prefix, useradd takes only the locks that are files.
	c.laptop.sh("mkdir /jail; cp -a /etc /jail/")
	// The jail comes second, since grpck looks members up in this system's accounts.
	for _, where := range [][2]string{{"", ""}, {"/jail", "--prefix /jail"}} {
		root, flag := where[0], where[1]
		c.laptop.prints(fmt.Sprintf(`for i in $(seq 10); do createuser ours$i --root %[1]s/ </dev/null & useradd %[2]s theirs$i & done >/dev/null; wait
cd %[1]s/etc; grep -cE '^(ours|theirs)' passwd shadow group; cut -d: -f3 passwd | sort | uniq -d; grpck -r group gshadow; pwck -rq passwd shadow`, root, flag),
			"passwd:20\nshadow:20\ngroup:20")
	}
}

func TestCreateUserWithADirectoryInPlace(t *testing.T) {
	c := newCluster(t)
	login := c.login()
	login.await("sagent status --ready")
	// sshd refuses keys in a home that others can write to, as a fresh volume is.
	login.sh("mkdir -m 777 /home/alice; install -d -m 777 -o 5000 /home/bob; createuser bob --uid 5000 </shared/laptop.pub")
	login.addAlice()
	c.laptop.prints("ssh alice@login 'stat -c %a .; ls .profile'; ssh bob@login stat -c %a .", "700\n.profile\n755")
	login.prints("createuser app --system --no-create-home --home /run/sshd </dev/null >/dev/null; stat -c %U /run/sshd; ls -A /run/sshd", "root")
}

func TestInstallUnderARunningDaemon(t *testing.T) {
	_, login := newCluster(t).working()
	login.sh("cp " + utils + "sagent /tmp/next; echo >>/tmp/next; /tmp/next install; cmp /tmp/next " + utils + "sagent")
	login.sh("sagent status --ready; sinfo")
	login.neverRestarted("sackd")
}
