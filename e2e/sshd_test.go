//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sagent/e2e/lab"
)

// hostKey prints the key that a node's sshd presents.
func hostKey(name string) string {
	return "ssh-keyscan -t ed25519 " + name + " 2>/dev/null | awk '!/^#/ { print $3 }'"
}

func TestBuiltInConfig(t *testing.T) {
	c := newCluster(t)
	_, login := c.working()
	contains(t, c.laptop.sh("ssh -v -o PubkeyAuthentication=no alice@login true 2>&1 | tr -d '\\r' || true"), "Authentications that can continue: publickey\n")
	c.laptop.prints("echo data >/tmp/f; echo 'put /tmp/f' | sftp -b - alice@login >/dev/null; cat /shared/home/alice/f", "data")
	// sshd's own default starts to drop connections at 10. The name server would be too slow for so many.
	c.laptop.prints(`for i in $(seq 60); do ssh -o ConnectTimeout=100 -o HostKeyAlias=login alice@`+login.Address.String()+` echo in & done | grep -c in`, "60")
}

func TestPodsShareGeneratedHostKeys(t *testing.T) {
	c := newCluster(t)
	names := []string{"login-a", "login-b", "login-c"}
	errs := make(chan error)
	for _, name := range names {
		go func() {
			_, err := c.StartLogin(t.Context(), lab.Login{Name: name, Args: []string{"--host-key-dir", "/shared/host-keys"}})
			errs <- err
		}()
	}
	for range names {
		check(t, <-errs)
	}
	// One that starts later stands for a restart.
	c.start(lab.Login{Name: "login-d", Args: []string{"--host-key-dir", "/shared/host-keys"}})
	for _, name := range append(names, "login-d") {
		c.laptop.await(`[ "$(` + hostKey(name) + `)" = "$(cut -d' ' -f2 /shared/host-keys/ssh_host_ed25519_key.pub)" ]`)
	}
	c.laptop.prints("ls -A /shared/host-keys | xargs; stat -c %a /shared/host-keys/*_key", "ssh_host_ed25519_key ssh_host_ed25519_key.pub\n600")
}

func TestMountedHostKeyWinsWhateverItsMode(t *testing.T) {
	c := newCluster(t)
	key := c.file("host-key", c.laptop.sh("ssh-keygen -q -t ed25519 -N '' -f /tmp/k; cat /tmp/k"))
	login := c.start(lab.Login{
		Flags: []string{"--volume", key + ":/etc/ssh/ssh_host_ed25519_key:ro"},
		Args:  []string{"--host-key-dir", "/shared/host-keys"},
	})
	login.await("sagent status --ready")
	c.laptop.prints(hostKey("login"), c.laptop.sh("cut -d' ' -f2 /tmp/k.pub"))
	c.laptop.sh("test ! -e /shared/host-keys")
}

// withConfig starts a login pod whose sshd_config comes from a ConfigMap, and returns a way to change that.
func (c cluster) withConfig(text string, args ...string) (login node, change func(string)) {
	change = func(text string) { check(c.t, lab.Project(c.Path("ssh"), "sshd_config", []byte(text))) }
	change(text)
	return c.start(lab.Login{
		Flags: []string{"--volume", c.Path("ssh") + ":/mnt/ssh:ro"},
		Args:  append([]string{"--sshd-config", "/mnt/ssh/sshd_config"}, args...),
	}), change
}

func TestMountedConfigIsFollowed(t *testing.T) {
	c := newCluster(t)
	const greets = `[ "$(ssh alice@login 'echo $GREETING')" = %s ]`
	// As Notepad saves it, and without PAM, under which sshd checks for locked accounts itself.
	login, change := c.withConfig("\ufeffSetEnv GREETING=one\r\n", "--health-addr", ":8080")
	login.addAlice()
	c.laptop.await(fmt.Sprintf(greets, "one"))
	session := c.connect("cat")

	change("Include /shared/extra/*.conf\nSetEnv GREETING=two\n")
	c.laptop.await(fmt.Sprintf(greets, "two"))
	c.laptop.sh("mkdir /shared/extra; echo 'SetEnv GREETING=three' >/shared/extra/a.conf")
	c.laptop.await(fmt.Sprintf(greets, "three"))
	login.neverRestarted("sshd")

	change("# a comment\nNoSuchOption yes\n")
	login.awaitStatus("/mnt/ssh/sshd_config line 2: Bad configuration option: NoSuchOption")
	// Even a restart must not run into the bad file.
	login.sh(fmt.Sprint("rm -r /shared/extra; kill -9 ", login.child("sshd").PID))
	login.await(`sagent status | grep -E '^sshd +running .* 1$'`)
	c.laptop.await(fmt.Sprintf(greets, "three"))
	login.loggedOnce("the last good config stays in use")

	// This passes sshd's check, but the port is taken.
	change("Port 8080\nSetEnv GREETING=four\n")
	login.awaitStatus("sshd does not work with the new config")
	c.laptop.await(fmt.Sprintf(greets, "three"))

	change("Port 2222\n")
	c.laptop.await("ssh -p 2222 alice@login true")
	login.await("sagent status --ready")
	session.isAlive()
}

func TestBadConfigAtStart(t *testing.T) {
	login, _ := newCluster(t).withConfig("Port many\n")
	login.exits(1)
	contains(t, login.log(), "sshd refuses its config: /mnt/ssh/sshd_config line 1:", "hint: correct /mnt/ssh/sshd_config")
}

func TestARestartWithABadConfigKeepsTheLastGoodOne(t *testing.T) {
	c := newCluster(t)
	const kept = "/shared/kept/sshd"
	var login node
	var change func(string)
	restart := func(config string) {
		if login.Node != nil {
			check(t, login.Remove(t.Context()))
		}
		login, change = c.withConfig(config, "--sshd-fallback", kept, "--host-key-dir", "/shared/host-keys", "--health-addr", ":8080")
	}
	greets := func(word string) {
		t.Helper()
		login.sh("id alice || createuser alice --ssh-key-file /shared/laptop.pub")
		c.laptop.await(`[ "$(ssh alice@login 'echo $GREETING')" = ` + word + ` ]`)
	}
	c.laptop.sh("mkdir /shared/extra; echo 'SetEnv GREETING=one' >/shared/extra/a.conf")
	restart("Include /shared/extra/*.conf\n")
	c.laptop.await("test -s " + kept)

	c.laptop.sh("echo 'AlowUsers alice' >/shared/extra/a.conf")
	restart("Include /shared/extra/*.conf\n")
	greets("one")
	login.awaitStatus("/shared/extra/a.conf: line 1: Bad configuration option: AlowUsers")
	login.await("sagent status --ready")
	before := c.laptop.sh("cksum " + kept)
	change("SetEnv GREETING=two\n")
	c.laptop.await(`[ "$(cksum ` + kept + `)" != "` + before + `" ]`)

	// This passes sshd's check, but the port is taken.
	restart("Port 8080\nSetEnv GREETING=three\n")
	greets("two")
	login.awaitStatus("sshd does not work with the new config")

	// A port that is taken for a while says nothing against today's config.
	check(t, login.Remove(t.Context()))
	change("SetEnv GREETING=four\n")
	busy := c.script("/usr/local/bin/busy", `perl -MIO::Socket::IP -e '$s = IO::Socket::IP->new(LocalHost => "::", LocalPort => 22, V6Only => 0, Listen => 1) or die; fork or sleep 15'
exec sagent daemon "$@"`)
	login = c.start(lab.Login{
		Flags: append(busy, "--entrypoint", "/usr/local/bin/busy", "--volume", c.Path("ssh")+":/mnt/ssh:ro"),
		Args:  []string{"--sshd-config", "/mnt/ssh/sshd_config", "--sshd-fallback", kept, "--host-key-dir", "/shared/host-keys"},
	})
	login.awaitStatus("sshd does not work with the new config")
	greets("four")

	// A daemon that still ran could yet replace the file with one of root's.
	check(t, login.Remove(t.Context()))
	c.laptop.sh("chown 1000 " + kept)
	restart("Port many\n")
	login.exits(1)
	contains(t, login.log(), "is not a plain file of root's", "sshd refuses its config: /mnt/ssh/sshd_config line 1:")
}

func TestProbesAreNeitherPunishedNorLogged(t *testing.T) {
	c := newCluster(t)
	// Under this config a single probe from 127.0.0.1 would lock that address out.
	login, _ := c.withConfig("LogLevel VERBOSE\nPerSourcePenalties noauth:5m min:1s\n", "--health-addr", ":8080", "--internal-from", "127.0.0.1")
	login.await("sagent status --ready")
	// The pauses outlast the second for which a probe's result is reused.
	c.laptop.sh("for i in 1 2 3 4; do curl -fs login:8080/readyz; sleep 1.1; done")
	login.addAlice()
	login.prints(`su alice -c 'ssh -o StrictHostKeyChecking=no 127.0.0.1 echo in'`, "in")
	for line := range strings.Lines(login.log()) {
		if strings.Contains(line, " 127.") && !strings.Contains(line, "127.0.0.1") {
			t.Errorf("a probe was logged: %s", line)
		}
	}
	// Anybody else who does the same is logged, and punished.
	c.laptop.sh("ssh-keyscan -t ed25519 login")
	c.laptop.await("! ssh alice@login true")
	contains(t, login.log(), "Connection closed by "+c.laptop.Address.String())
}
