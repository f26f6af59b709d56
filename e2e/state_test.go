//go:build e2e

package e2e

import (
	"testing"

	"sagent/e2e/lab"
)

func (c cluster) replica(name string, flags ...string) node {
	c.t.Helper()
	n := c.start(lab.Login{Name: name, Flags: flags})
	n.await("sagent status --ready")
	return n
}

func TestReplicasShareAccountsThroughTheStateVolume(t *testing.T) {
	c := newCluster(t)
	a, b := c.replica("login"), c.replica("second")
	a.prints("createuser alice --ssh-key-file /shared/laptop.pub 2>&1", "User 'alice' created. Home: /home/alice.")
	c.laptop.prints("ssh alice@second id", "uid=10000(alice) gid=10000(alice) groups=10000(alice),100(users)")
	c.laptop.fails("ssh alice@login cat "+lab.StateDir+"/accounts", 1, "Permission denied")

	// shadow's own tools work, and what they change lasts.
	b.sh("groupadd -g 15000 research && usermod -aG research -s /bin/sh alice && echo alice:sesame | chpasswd")
	a.await("id alice | grep -q research && grep -q '^alice:[$]' /etc/shadow")
	a.sh("sagent user lock alice")
	c.laptop.fails("ssh alice@second true", 255)

	third := c.replica("third")
	third.sh("pwck -rq && grpck -rq")
	c.laptop.fails("ssh alice@third true", 255)
	third.sh("sagent user unlock alice")
	c.laptop.prints("ssh alice@login 'id -Gn; echo $SHELL'", "alice users research\n/bin/sh")
	const rootsFiles = "cat /root/.ssh/id_ed25519.pub; ssh-keyscan -q -t ed25519 localhost"
	third.prints(rootsFiles, a.sh(rootsFiles))
}

func TestALockHoldsOnAFullStateVolume(t *testing.T) {
	c := newCluster(t)
	login := c.replica("login", "--tmpfs", "/small:size=2m", "--env", "SAGENT_STATE_DIR=/small")
	login.addAlice()
	login.fails("cat /dev/zero >/small/filler", 1, "No space left")
	login.fails("createuser bob --without-external-ssh", 1, "no space left", "make room on the volume of --state-dir")
	login.sh("! id bob && ! [ -e /home/bob ] && sagent user lock alice && grep -q '^set shadow alice:!' /small/accounts")
	c.laptop.fails("ssh alice@login true", 255)
}

func TestALockHoldsWhereTheAccountFilesVolumeIsFull(t *testing.T) {
	c := newCluster(t)
	login := c.replica("login", "--tmpfs", "/small:size=1m")
	login.sh(`mkdir /small/etc && cp /etc/{passwd,shadow,group,gshadow} /small/etc && createuser bob --root /small --without-external-ssh`)
	login.fails("cat /dev/zero >/small/filler", 1, "No space left")
	login.sh("sagent user lock bob --root /small && rm /small/filler && pwck -rq /small/etc/passwd /small/etc/shadow")
	// The C library and PAM read the line as a lock.
	login.addAlice()
	c.laptop.sh("ssh alice@login true")
	login.sh(`sed -i "s/^alice:.*/alice:$(sed -n s/^bob://p /small/etc/shadow)/" /etc/shadow`)
	c.laptop.fails("ssh alice@login true", 255)
}

func TestAPodWithoutARangeGuessesNoID(t *testing.T) {
	login := newCluster(t).replica("login", "--env", "SAGENT_ID_RANGE=")
	login.fails("createuser bob", 1, "cannot know which ids are free", "--id-range")
	login.sh("createuser bob --uid 4242 </dev/null && createuser eve --id-range 5000-5999 </dev/null")
	login.prints("id -u bob eve", "4242\n5000")
}
