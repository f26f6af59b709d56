//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"sagent/e2e/lab"
)

// TestRevokedKeysStayOut asks the real sshd after each removal.
func TestRevokedKeysStayOut(t *testing.T) {
	c := newCluster(t)
	login := c.replica("login", "--tmpfs", "/small:size=1m,mode=755", "--cap-add", "SYS_ADMIN", "--security-opt", "apparmor=unconfined")
	const drop = " --ssh-key-file /shared/laptop.pub"

	for user, obstacle := range map[string]struct{ flags, script string }{
		"linked": {"", "mv .ssh dotfiles; ln -s dotfiles .ssh"},
		"second": {"", "cp .ssh/authorized_keys .ssh/authorized_keys2"},
		"large":  {"", "{ yes '# padding' || true; } | head -n 600000 >>.ssh/authorized_keys"},
		"full":   {" --home /small/full", "! cat /dev/zero 2>/dev/null >filler"},
	} {
		userStep(t, user, func(on func(node) node) {
			login, laptop := on(login), on(c.laptop)
			login.sh("createuser " + user + drop + obstacle.flags)
			laptop.sh(sshAs(user+"@login", obstacle.script))
			laptop.sh(sshAs(user+"@login", "true"))
			login.sh("sagent user remove-key " + user + drop)
			laptop.isRefused(sshAs(user+"@login", "true"))
			contains(t, login.sh("sagent user show --json "+user), `"locked":false`)
		})
	}
	userStep(t, "a key that stays locks the account", func(on func(node) node) {
		login, laptop := on(login), on(c.laptop)
		login.sh("createuser stuck" + drop + "; mount --bind -o ro /home/stuck /home/stuck")
		laptop.sh(sshAs("stuck@login", "true"))
		login.fails("sagent user remove-key stuck"+drop, 1, "so the account is locked", "read-only")
		laptop.fails(sshAs("stuck@login", "true"), 255)
	})
	userStep(t, "a new account has no key of a removed one", func(on func(node) node) {
		login, laptop := on(login), on(c.laptop)
		login.sh("createuser again" + drop)
		laptop.sh(sshAs("again@login", "touch notes"))
		login.sh("sagent user remove again --force; createuser again </dev/null; test -e ~again/notes")
		laptop.isRefused(sshAs("again@login", "true"))
	})
}

func TestTheDaemonPutsOutWhomTheTeamFileDrops(t *testing.T) {
	c := newCluster(t)
	key := c.laptop.sh("cat /shared/laptop.pub")
	setTeam := func(text string) { check(t, lab.ProjectPrivate(c.Path("team"), "users", []byte(text))) }
	member := func(name, more string) string {
		return fmt.Sprintf("- {name: %s, ssh_keys: [%s]%s}\n", name, key, more)
	}
	start := func() node {
		return c.replica("login", "--volume", c.Path("team")+":/etc/team:ro", "--env", "SAGENT_USERS=/etc/team/users",
			"--env", "SAGENT_USERS_PRUNE=true", "--env", "SAGENT_USERS_FALLBACK="+lab.StateDir+"/team")
	}
	logIn := func(user string) string { return sshAs(user+"@login", "true") }

	setTeam(member("stays", ", groups: [sudo]") + member("dropped", "") + member("keyless", "") + member("idle", ""))
	login := start()
	c.laptop.await(logIn("stays") + " && " + logIn("dropped") + " && " + logIn("keyless") + " && " + logIn("idle"))

	setTeam(member("stays", "") + "- {name: keyless}\n" + member("idle", ", active: no") + "- {name: typo, ssh_kyes: []}\n")
	for range 2 {
		login.awaitStatus("so only the rest of it was applied")
		c.laptop.prints(sshAs("stays@login", "id -Gn"), "stays users")
		for _, user := range []string{"dropped", "keyless", "idle"} {
			c.laptop.fails(logIn(user), 255)
		}
		check(t, login.Remove(t.Context()))
		login = start()
	}

	setTeam("users: []\n")
	login.awaitStatus(`"state":"applied"`)
	c.laptop.fails(logIn("stays"), 255)
}
