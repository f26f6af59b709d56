//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"sagent/e2e/lab"
)

// The archive holds a file of every stored format, as release 0.1.0 wrote it. Never write it anew: a new format gets a new one.
//
// That release filled jail/, applied team.yaml (ann and ben), created cat, locked ben, and was killed while it created dan.
// Its daemon wrote host-keys/ and the two fallbacks, and its task-info the rest. The keys were made for this test alone.
func TestWhatTheFirstReleaseStoredStillOpens(t *testing.T) {
	c := newCluster(t)
	archive, err := filepath.Abs("testdata/stored-0.1.0.tar.gz")
	check(t, err)
	const unpack = `mkdir /old; cd /old; tar -xzf /stored.tar.gz; echo Nonsense >bad_config; echo 'users: [' >bad.yaml; exec sagent daemon "$@"`
	login := c.start(lab.Login{
		Flags: append(c.script("/start", unpack), "--volume", archive+":/stored.tar.gz:ro", "--entrypoint", "/start"),
		Args: []string{
			"--sshd-config", "/old/bad_config", "--sshd-fallback", "/old/sshd-fallback", "--host-key-dir", "/old/host-keys",
			"--users", "/old/bad.yaml", "--users-fallback", "/old/team-fallback.yaml",
		},
	})
	const annsKey = "SHA256:cxyKuu8iUvm6Gm+NNLgMClv3w9NsuduALLq/fKxvsZY"

	// The host key and the fallbacks.
	login.await("sagent status --ready && id ann")
	contains(t, login.sh("ssh-keyscan -t ed25519 localhost | ssh-keygen -lf -"), "SHA256:aoUL+TkANu5PQZO0dFaZ8K69d2/ns+BmZl4FYr4UFlM")
	contains(t, login.sh("sshd -T -f /run/sagent/sshd/current/sshd_config -h /old/host-keys/ssh_host_ed25519_key"), "maxauthtries 4")
	contains(t, login.sh("sagent user show ann"), "3001", "lab", annsKey)

	// The change that was cut off, the accounts and the keys.
	const users = "sagent user list --root /old/jail | tail -n +2 | tr -s ' '"
	login.sh("sagent user recover --root /old/jail; ! ls -A /old/jail/etc | grep -e .sagent -e [dwp].lock$ | grep -v .pwd.lock")
	const all = "ann 3001 active 1 default lab -\nben 3002 locked 0 default - -\ncat 3003 active 1 - sudo,docker -\ndan 3004 active 1 - sudo,docker -"
	login.prints(users, all)

	// The team file changes nothing, and the ledger and the sagent-keys line know what it granted.
	login.prints("sagent user apply /old/team.yaml --root /old/jail", "Nothing to change.")
	contains(t, login.sh("echo '[{name: ann}, {name: ben}]' | sagent user apply - --root /old/jail --dry-run"), "remove-key ann: "+annsKey, "leave ann: lab")

	// The jail is taken as filled, and a refresh keeps its people.
	login.sh("mkdir -p /image/bin /image/etc; echo new >/image/bin/tool; echo root:x:0:0::/root:/bin/sh >/image/etc/passwd")
	const populate = "sagent jail populate --from /image --to /old/jail"
	contains(t, login.sh(populate+"; cat /old/jail/bin/tool"), "is already filled", "\nold")
	login.prints(populate+" --overwrite >&2; cat /old/jail/bin/tool", "new")
	login.prints(users, all)

	// The capture and the saved reports.
	login.prints("sagent task-info --root /old/capture --format line", login.sh("cat /old/slurm-7.out"))
	for _, report := range []string{"--root /old/capture", "summarize /old/task.json"} {
		contains(t, login.sh("sagent task-info "+report), "worker-0", "The task has 1 CPU but asked for 2.")
	}
	contains(t, login.sh("sagent task-info summarize /old/slurm-7.out"), "1 task on 1 node", "worker-0: rank 0")
}
