//go:build helm

package helm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sagent/internal/devtool/kubespec"
)

// expand does what the kubelet does to an argument, with the variables that these tests name.
func expand(text string) string {
	return kubespec.Expand(text, map[string]string{"HOME": "EXPANDED", "X": "EXPANDED", "B": "EXPANDED", "id": "EXPANDED"})
}

func TestExtraArgumentsStayWhole(t *testing.T) {
	t.Parallel()
	c := render(t, login(`extraArgs: ["--sshd-arg=-oBanner=/a b", --, sh, -c, "echo $(HOME) $$ $$(X); 'x'", "", --drain],
  env: [{name: A, value: "$(B)$$"}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`)).set("login").container()
	equal(t, "the command", c.Command, []string{"/opt/soperator_utils/sagent", "daemon"})
	var got []string
	for _, arg := range c.Args[len(c.Args)-7:] {
		got = append(got, expand(arg))
	}
	equal(t, "the arguments", got, []string{"--sshd-arg=-oBanner=/a b", "--", "sh", "-c", "echo $(HOME) $$ $$(X); 'x'", "", "--drain"})
	equal(t, "the variable", expand(c.Env[0].Value), "$(B)$$")
}

func TestTheLastGoodSSHDConfigIsOnAVolume(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replicas: 1": "/var/lib/sagent/state/sshd/demo-login.hpc",
		"jail: {enabled: true, existingClaim: root}":        "/mnt/jail/.sagent-sshd/demo-login.hpc",
		"env: [{name: SAGENT_SSHD_FALLBACK, value: /mine}]": "/mine",
	} {
		equal(t, values, fmt.Sprint(render(t, login(values)).set("login").container().Env), "[{SAGENT_SSHD_FALLBACK "+want+"}]")
	}
}

func TestFlagsThatAreNotJudged(t *testing.T) {
	t.Parallel()
	hasArgs(t, render(t, login("extraArgs: [--sackd-arg, --verbose, --users-adopt=false]")).set("login"), "--verbose")
	hasArgs(t, render(t, login("extraArgs: [--of-a-later-release], image: {tag: next}")).set("login"), "--of-a-later-release")
}

func buildSagent(t *testing.T) string {
	t.Helper()
	sagent := filepath.Join(t.TempDir(), "sagent")
	_, err := output(exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", sagent, "sagent/cmd/sagent"))
	check(t, err)
	return sagent
}

func TestTheChartKnowsEachFlag(t *testing.T) {
	t.Parallel()
	sagent := buildSagent(t)
	text, err := os.ReadFile(chart + "/templates/_flags.tpl")
	check(t, err)
	for _, command := range []string{"daemon", "jail populate"} {
		help, err := output(exec.CommandContext(t.Context(), sagent, append(strings.Fields(command), "--help")...))
		check(t, err)
		var want []string
		for _, flag := range regexp.MustCompile(`(?m)^ {6}(--[a-z-]+)( \S)?`).FindAllStringSubmatch(help, -1) {
			want = append(want, flag[1]+strings.Repeat("=", len(flag[2])/2))
		}
		listed := regexp.MustCompile(`"sagent.flags.` + command + `" -}}([^{]*)`).FindSubmatch(text)[1]
		equal(t, "the flags of "+command, slices.Sorted(strings.FieldsSeq(string(listed))), slices.Sorted(slices.Values(want)))
	}
}

func TestDaemonAcceptsWhatIsRendered(t *testing.T) {
	t.Parallel()
	sagent := buildSagent(t)
	smallest, full := render(t), renderEverything(t)
	contains(t, checkDaemon(t, sagent, smallest, "login"), "--conf-server 192.0.2.1:6817\n", " -p22\n")
	checkDaemon(t, sagent, render(t, sharing, login("users: [{name: a, uid: 2001}], groupIds: {g: 3000}")), "second")
	for key, want := range map[string]string{"login": " -p22\n", "jailed": " -p22\n", "edge": " -p2222\n"} {
		contains(t, checkDaemon(t, sagent, full, key), "--conf-server slurm-controller.slurm:6817\n", want)
	}
}

// checkDaemon runs `sagent daemon --check` with a set's arguments, and its volumes below a directory.
func checkDaemon(t *testing.T, sagent string, m manifest, key string) string {
	t.Helper()
	root, set := t.TempDir(), m.set(key)
	for _, mount := range set.container().VolumeMounts {
		check(t, os.MkdirAll(root+mount.MountPath, 0o755))
	}
	check(t, os.WriteFile(root+"/etc/slurm-auth/slurm.key", []byte(strings.Repeat("k", 1024)), 0o400))
	config := m.get("ConfigMap", set.Metadata.Name).Data
	check(t, os.WriteFile(root+"/etc/sagent-team/users.json", []byte(config["users.json"]), 0o400))
	if mounted(t, set, "/etc/sagent-worker-hosts") != "" {
		check(t, os.WriteFile(root+"/etc/sagent-worker-hosts/known_hosts", []byte(config["worker_known_hosts"]), 0o644))
	}
	if mounted(t, set, "/etc/sagent-worker-key") != "" {
		check(t, exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root+"/etc/sagent-worker-key/key").Run())
	}

	cmd := exec.CommandContext(t.Context(), sagent, "daemon", "--check")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	for _, arg := range set.container().Args {
		cmd.Args = append(cmd.Args, strings.Replace(expand(arg), "=/", "="+root+"/", 1))
	}
	for _, v := range set.container().Env {
		cmd.Env = append(cmd.Env, v.Name+"="+expand(v.Value))
	}
	out, err := output(cmd)
	if cmd.ProcessState.ExitCode() != 3 { // a warning that this machine has a slurm.conf
		check(t, err)
	}
	return out
}
