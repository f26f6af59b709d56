//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sagent/e2e/internal/kube"
	"sagent/e2e/lab"
)

// admin types the README's lines, at a desk with the files that they name.
type admin struct {
	release
	desk string
	pods []node
}

// TestReadmeStory follows the README on two replicas, for a controller and
// workers that know neither the pods' names nor their users.
func TestReadmeStory(t *testing.T) {
	a := newAdmin(newCluster(t))
	controller := a.controller()
	check(t, a.SetName(t.Context(), "slurm.example.com", controller.Address))
	a.install("--set", "loginsets.login.replicas=2,loginsets.login.homes.accessModes={ReadWriteMany}")
	a.shareHomes()
	a.startPods()
	workers := a.workers(a.pods[0])
	controller.fails("getent hosts "+a.Logins[0].Metadata.Name, 2)

	rollout, _ := a.line(`^kubectl rollout status `)
	equal(t, "what the README waits for", rollout[3]+"-0", "statefulset/"+a.Logins[0].Metadata.Name)
	a.exec(a.line(`^kubectl exec .* createuser alice `))
	a.exec(a.line(`^kubectl exec .* doctor --run-job$`))
	controller.fails("getent passwd alice", 2)
	identity := a.aliceWorks()
	if !regexp.MustCompile(`^2\d{4} 2\d{4} `).MatchString(identity) {
		t.Errorf("alice's ids are not from the README's range: %s", identity)
	}
	a.rootReachesTheHosts(workers)

	a.replacePodsUnderAJob()
	equal(t, "alice's ids and the host key, in new pods", a.aliceWorks(), identity)
	for _, pod := range a.pods {
		pod.prints("instance-login --all -c hostname | sort", "worker-0: host-0\nworker-1: host-1")
	}
	if bob := a.pods[1].sh("createuser bob </dev/null >/dev/null; id -u bob"); strings.HasPrefix(identity, bob+" ") {
		t.Errorf("bob has alice's uid, %s", bob)
	}

	a.pods[0].sh("sagent user lock alice")
	a.aliceIsOut()
	a.stopPods()
	a.startPods()
	a.aliceIsOut()

	a.pods[1].sh("sagent user unlock alice")
	equal(t, "alice's ids and the host key, after the lock", a.aliceWorks(), identity)
}

func newAdmin(c cluster) *admin {
	c.t.Helper()
	a := &admin{release: release{cluster: c}, desk: c.t.TempDir()}
	public := []byte(c.laptop.sh("cat /shared/laptop.pub") + "\n")
	check(c.t, os.Mkdir(filepath.Join(a.desk, ".ssh"), 0o700))
	check(c.t, os.Symlink(filepath.Join(theLab.Repo, "packaging"), filepath.Join(a.desk, "packaging")))
	for name, content := range map[string][]byte{"slurm.key": c.Key, ".ssh/id_ed25519.pub": public, "alice.pub": public} {
		check(c.t, os.WriteFile(filepath.Join(a.desk, name), content, 0o600))
	}
	return a
}

// line returns the words and the input of the README's first command that matches, as a shell at the desk gives them.
func (a *admin) line(pattern string) (words []string, input string) {
	a.t.Helper()
	examples, _ := manual(a.t.(*testing.T))
	at := slices.IndexFunc(examples, func(e example) bool {
		return e.page == "README.md" && regexp.MustCompile(pattern).MatchString(e.command)
	})
	if at < 0 {
		a.t.Fatalf("the README has no command that matches %s", pattern)
	}
	cmd := exec.CommandContext(a.t.Context(), "bash", "-euc", `show() { printf '%s\0' "$@"; cat; }; show `+examples[at].command)
	cmd.Dir, cmd.Env = a.desk, []string{"HOME=" + a.desk, "PATH=" + os.Getenv("PATH")}
	r := lab.Capture(cmd)
	if r.Status != 0 || r.Stderr != "" {
		a.t.Fatalf("`%s`: %+v", examples[at].command, r)
	}
	words = strings.Split(r.Stdout, "\x00")
	return words[:len(words)-1], words[len(words)-1]
}

func (a *admin) install(more ...string) {
	a.t.Helper()
	helm, _ := a.line(`^helm install `)
	var err error
	a.Release, err = kube.Render(a.t.Context(), a.desk, "default", "", append(helm[2:], more...)...)
	check(a.t, err)
	secret, _ := a.line(`^kubectl create secret generic \S+ --from-file=\S+$`)
	file := strings.TrimPrefix(secret[5], "--from-file=")
	content, err := os.ReadFile(filepath.Join(a.desk, file))
	check(a.t, err)
	a.Files[secret[4]] = map[string]string{file: string(content)}
}

// exec does what `kubectl exec POD -- COMMAND` would.
func (a *admin) exec(words []string, input string) {
	a.t.Helper()
	dashes := slices.Index(words, "--")
	at := slices.IndexFunc(a.Logins, func(p kube.Pod) bool { return slices.Contains(words[:dashes], p.Metadata.Name) })
	if at < 0 {
		a.t.Fatalf("%q names no pod of the release", words)
	}
	cmd := a.pods[at].Command(a.t.Context(), words[dashes+1:]...)
	if slices.Contains(words[:dashes], "-i") {
		cmd.Stdin = strings.NewReader(input)
	}
	check(a.t, lab.Capture(cmd).Err())
}

func (a *admin) startPods() {
	a.t.Helper()
	a.pods = nil
	for i, pod := range a.Logins {
		a.pods = append(a.pods, a.run(fmt.Sprint("replica-", i), pod))
	}
	equal(a.t, "replicas", len(a.pods), 2)
	for _, pod := range a.pods {
		a.laptop.await(a.probes(pod))
		pod.awaitSlurm()
	}
}

func (a *admin) stopPods() {
	a.t.Helper()
	for i, pod := range a.pods {
		pod.signal("TERM")
		a.remove(pod, a.Logins[i])
	}
}

// via reaches one pod under the name of the Service, so that ssh refuses any host key but the first that it saw.
func via(user string, pod node) string { return "-o HostKeyAlias=service " + user + "@" + pod.Name }

// aliceWorks runs her jobs from each pod, and returns her ids and the host key, on which the pods must agree.
// The workers have no name for her uid, since Debian has no package of nss_slurm.
func (a *admin) aliceWorks() (identity string) {
	a.t.Helper()
	var seen []string
	for _, pod := range a.pods {
		alice := via("alice", pod)
		ids := a.laptop.sh(sshAs(alice, "echo $(id -u) $(id -g)"))
		a.laptop.prints(sshAs(alice, `rm -f out; sbatch -Q --wait -o out --wrap 'echo $SLURM_JOB_USER $PWD'; cat out; stat -c '%u %g' out`), "alice /home/alice\n"+ids)
		a.laptop.prints(sshAs(alice, `srun -N2 sh -c 'echo $SLURM_JOB_USER $(id -u) $(id -g)' | uniq`), "alice "+ids)
		a.laptop.fails(sshAs(alice, "sudo -n true"), 1)
		seen = append(seen, ids+" "+a.laptop.sh("ssh-keyscan -q -t ed25519 "+pod.Name+" | cut -d' ' -f3"))
	}
	equal(a.t, "the second pod's ids and host key", seen[1], seen[0])
	return seen[0]
}

// aliceIsOut does not wait, and starts at the pod on which she was not locked.
func (a *admin) aliceIsOut() {
	a.t.Helper()
	for _, pod := range slices.Backward(a.pods) {
		if r := a.laptop.Shell(a.t.Context(), sshAs(via("alice", pod), "echo in")); r.Status == 0 || strings.Contains(r.Stdout, "in\n") {
			a.t.Errorf("alice is locked, and got into %s: %+v", pod.Name, r)
		}
		a.laptop.prints(sshAs(via("root", pod), "id -un"), "root")
	}
}

// replacePodsUnderAJob has an srun with no session in the first pod, as in a detached tmux.
func (a *admin) replacePodsUnderAJob() {
	a.t.Helper()
	first := a.pods[0]
	a.laptop.sh(sshAs(via("alice", first), `setsid -f srun sh -c 'touch began; until test -e go; do sleep 0.1; done; echo survived' >said 2>&1 </dev/null`))
	first.await("test -e /home/alice/began")
	first.signal("TERM")
	first.await("! sagent status --ready")
	a.laptop.sh(a.probes(first) + "; touch /shared/home/alice/go")
	a.remove(first, a.Logins[0])
	a.laptop.prints("cat /shared/home/alice/said", "survived")

	a.pods[1].signal("TERM")
	a.remove(a.pods[1], a.Logins[1])
	a.startPods()
}

// rootReachesTheHosts has only the hints to go by, since the README's install names no key of the workers'.
func (a *admin) rootReachesTheHosts(workers []node) {
	a.t.Helper()
	const all = utils + "instance-login --all -c hostname"
	pod := a.pods[0]
	answers := func(answer, flags string, status int) string {
		r := a.laptop.Shell(a.t.Context(), "echo "+answer+" | ssh -tt "+via("root", pod)+" TERM=dumb "+all+flags)
		equal(a.t, "the status after "+r.Stdout, r.Status, status)
		equal(a.t, "questions in "+r.Stdout, strings.Count(r.Stdout, "[y/N]"), 1)
		return r.Stdout
	}
	pod.fails(all, 255, "worker-[0-1]: its host key is not known", "workerSsh.knownHosts")
	contains(a.t, answers("n", "", 1), "2 nodes: worker-[0-1]", "nothing was run")
	pod.sh("test ! -s /root/.ssh/known_hosts")

	key := regexp.MustCompile(`on the workers: (ssh-ed25519 \S+)`).FindStringSubmatch(answers("y", "", 255))
	if key == nil {
		a.t.Fatal("the hint has no key to give to the workers")
	}
	for _, worker := range workers {
		worker.sh("echo " + key[1] + " >/root/.ssh/authorized_keys")
	}
	a.pods[1].prints(all+" | sort", "worker-0: host-0\nworker-1: host-1")

	// A yes covers no key that has changed. With Compression, the system's ssh takes over.
	for _, flags := range []string{"", " -o Compression=yes"} {
		pod.sh("echo worker-1 " + key[1] + " >/tmp/other_hosts")
		said := answers("y", flags+" -o UserKnownHostsFile=/tmp/other_hosts", 255)
		contains(a.t, strings.ToLower(said), "1 node: worker-0", "worker-0: host-0", "has changed", "1 of 2 nodes failed: worker-1")
	}
}

// TestChartUpgradeFromTheFirstRelease starts from what that chart kept on homes which any user may write to.
func TestChartUpgradeFromTheFirstRelease(t *testing.T) {
	c := newCluster(t)
	c.controller()
	values := leastValues + fmt.Sprintf(`loginsets:
  login:
    homes: {existingClaim: open-homes}
    users: [{name: bob, uid: 2002, ssh_keys: [%q]}, {name: eve, uid: 2003, ssh_keys: [%[1]q]}]
`, c.laptop.sh("cat /shared/laptop.pub"))
	old := c.renderChart("packaging/helm/testdata/released/sagent-0.1.0.tgz", values+"    extraSshdConfig: SetEnv SITE=north\n")
	login := old.login()
	c.laptop.await(sshAs("bob@login", "echo kept >notes"))
	login.sh("groupadd --gid 1500 lab; createuser carol --uid 1000 --groups lab --ssh-key-file /shared/laptop.pub")
	carol := c.laptop.sh(sshAs("carol@login", "id"))
	login.await("ls /home/.ssh-host-keys/*_key /home/.sagent-teams/*/team /home/.sagent-sshd/*")
	// The changelog's first step.
	var exported struct {
		Users    []json.RawMessage `json:"users"`
		GroupIDs json.RawMessage   `json:"group_ids"`
	}
	check(t, json.Unmarshal([]byte(login.sh("sagent user export --format json")), &exported))
	login.signal("TERM")
	old.remove(login, old.Logins[0])

	// The same upgrade drops eve's key, and has a typo that only the last good config gets past.
	users, err := json.Marshal(exported.Users)
	check(t, err)
	users = regexp.MustCompile(`("name":"eve".*?"ssh_keys":)\[.*?\]`).ReplaceAll(users, []byte("$1[]"))
	values, _, _ = strings.Cut(values, "    users:")
	values += fmt.Sprintf("    users: %s\n    groupIds: %s\n", users, strings.Join(strings.Fields(string(exported.GroupIDs)), " "))
	login = c.render(values + "    extraSshdConfig: SetEnf SITE=south\n").login()
	// The laptop has the first pod's host key, and would refuse another.
	c.laptop.await(sshAs("bob@login", `grep kept notes && test "$SITE $(id -u)" = "north 2002"`))
	login.awaitStatus(`"state":"applied"`)
	c.laptop.prints(sshAs("carol@login", "id"), carol)
	c.laptop.fails(sshAs("eve@login", "true"), 255, "Permission denied")
	login.prints("stat -c %a /home; ls -A /home | xargs", "777\n.sagent-lock bob carol eve")
	c.laptop.fails(sshAs("bob@login", "ls "+stateMount), 2, "Permission denied")
}
