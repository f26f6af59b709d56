//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"sagent/e2e/lab"
)

// withKey logs in from the node that runs it, with only that key.
func withKey(key, destination string) string {
	return "ssh -n -F /dev/null -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes -i " + key + " " + destination + " true"
}

func (n node) isRefused(command string) {
	n.t.Helper()
	n.fails(command, 255, "Permission denied")
}

func (n node) awaitRefusal(command string) {
	n.t.Helper()
	n.await("said=$(" + command + " 2>&1); [[ $said == *'Permission denied'* ]]")
}

func TestInternalKeysOnlyHopToWorkers(t *testing.T) {
	c := newCluster(t).sharingAccounts()
	controller := c.controller()
	// This key is there before any daemon runs.
	controller.sh("createuser old --ssh-key-file /shared/laptop.pub")
	login := c.login()
	login.await("sagent status --ready")
	c.laptop.isRefused(withKey("/shared/home/old/.ssh/id_ecdsa", "old@login"))
	c.laptop.sh("ssh -n old@login true")

	login.addAlice()
	const alices = "/shared/home/alice/.ssh/id_ecdsa"
	c.laptop.awaitRefusal(withKey(alices, "alice@login"))
	c.workers(login)
	const hop = "ssh -o StrictHostKeyChecking=accept-new "
	c.laptop.prints(aliceRuns(hop+"worker-0 "+hop+"worker-1 hostname"), "worker-1")

	// The comment on somebody else's key revokes nothing. Bob's refusal shows that the homes were read again.
	c.laptop.sh(`ssh -n old@login "echo $(cut -d' ' -f1,2 /shared/laptop.pub) old@soperator-internal | tee -a .ssh/authorized_keys >.ssh/id_ed25519.pub"`)
	login.sh("createuser bob --ssh-key-file /shared/laptop.pub")
	c.laptop.awaitRefusal(withKey("/shared/home/bob/.ssh/id_ecdsa", "bob@login"))
	c.laptop.sh(aliceRuns("true"))
	equal(t, "state", login.status().State, "ready")
}

func TestInternalFromAndTheAdminsRevokedKeys(t *testing.T) {
	c := newCluster(t)
	inside := c.idleController("inside")
	c.laptop.sh("cd /shared; for k in lost bobs late; do ssh-keygen -q -t ed25519 -N '' -f $k; done; cp lost.pub revoked.txt; ssh-keygen -qkf revoked.krl bobs.pub")
	config := c.file("own.conf", "RevokedKeys /shared/revoked.txt\nMatch User bob\nRevokedKeys /shared/revoked.krl\nMatch User carol\nRevokedKeys none\n")
	login := c.start(lab.Login{
		Args:  []string{"--internal-from", fmt.Sprintf("192.0.2.0/24,%s", inside.Address)},
		Flags: []string{"--volume", config + ":/etc/ssh/sshd_config.d/own.conf:ro"},
	})
	login.await("sagent status --ready")
	login.sh("cd /shared; cat laptop.pub lost.pub bobs.pub late.pub >all.pub; for u in alice bob carol; do createuser $u --ssh-key-file all.pub; done")
	for _, user := range []string{"alice", "bob", "carol"} {
		internal := withKey("/shared/home/"+user+"/.ssh/id_ecdsa", user+"@login")
		c.laptop.awaitRefusal(internal)
		inside.sh(internal)
	}
	for _, from := range []node{c.laptop, inside} {
		from.isRefused(withKey("/shared/lost", "alice@login"))
		from.isRefused(withKey("/shared/bobs", "bob@login"))
		from.sh(withKey("/shared/bobs", "alice@login") + "; " + withKey("/shared/lost", "carol@login") + "; " + withKey("/shared/late", "alice@login"))
	}

	c.laptop.sh("cat /shared/late.pub >>/shared/revoked.txt")
	c.laptop.awaitRefusal(withKey("/shared/late", "alice@login"))
	c.laptop.sh("rm /shared/revoked.txt")
	login.awaitStatus("so its last content holds")
	c.laptop.isRefused(withKey("/shared/late", "alice@login"))
	c.laptop.sh(aliceRuns("true"))
}

func TestInternalKeysOfAJail(t *testing.T) {
	j := newCluster(t).withJail()
	j.fill()
	login := j.pod(lab.Login{})
	login.await("sagent status --ready")
	login.sh("createuser alice --home /people/alice --ssh-key-file /shared/laptop.pub")
	j.laptop.await(aliceRuns("true"))
	j.laptop.awaitRefusal(withKey("/shared/jail/people/alice/.ssh/id_ecdsa", "alice@login"))
	const roots = "/shared/jail/root/.ssh/id_ecdsa"
	j.laptop.isRefused(withKey(roots, "root@login"))

	open := j.pod(lab.Login{Name: "login-b", Args: []string{"--internal-from", j.Laptop.Address.String()}})
	open.await("sagent status --ready")
	j.laptop.sh(withKey(roots, "root@login-b"))
}
