package sshconfig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

// home makes a user whose files are these, by their paths below the home.
func home(t testing.TB, files ...string) Local {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Local{User: "alice", Home: dir, UID: os.Getuid(), SystemDir: dir + "/etc", Env: []string{"SSH_AUTH_SOCK=/agent", "LC_A=1", "X=x"}}
}

func load(t testing.TB, local Local, options ...string) *Config {
	c, err := Load(local, "", options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAgreesWithSSH(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	lines := []string{
		"Host *", "Host w?", "Host w* !w1", "Host real", "host=W1", "Match all", "Match final all", "Match host real,w2", "Match !host w1",
		"Match originalhost w1 user bob", "Match canonical host *.x", "Match localuser " + me.Username, "# Port 9", "",
		"HostName real", "HostName %h.X", "User bob", `  user = "carol"`, "Port 2222", "Port=23 # why", "HostKeyAlias Other",
		"StrictHostKeyChecking accept-new", "StrictHostKeyChecking YES", "IdentityFile /a", `IdentityFile "/b c"`, "IdentitiesOnly yes",
		"UserKnownHostsFile /k/%h-%p-%r-%n /k2", "ConnectTimeout 1m", "ConnectTimeout 7", "ConnectTimeout 1H30", "ConnectTimeout 1w1d",
		"ConnectTimeout none", "SetEnv A=1 B=2 A=3", "SetEnv A=4",
	}
	proptest.Check(t, func(t *rapid.T) {
		write := func(name string, choices []string) {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(choices), 0, 14).Draw(t, name), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end"))
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text+"\nMatch all\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("part.conf", lines)
		write("config", append(lines, "Include "+dir+"/*.conf", "Include "+dir+"/none "+dir+"/part.conf"))
		target := rapid.SampledFrom([]string{"w1", "w2", "W1", "bob@w1", "real"}).Draw(t, "target")
		options := []string{"IdentityFile=/first"}
		output, err := exec.CommandContext(t.Context(), "ssh", "-G", "-F", dir+"/config", "-o", options[0], target).Output()
		if err != nil {
			t.Fatalf("ssh -G: %v", err)
		}
		c, err := Load(Local{User: me.Username, Home: me.HomeDir, UID: os.Getuid()}, dir+"/config", options)
		if err != nil {
			t.Fatal(err)
		}
		h := c.For(target)
		got := []string{
			"user " + h.User, "hostname " + h.HostName, fmt.Sprint("port ", h.Port), "userknownhostsfile " + strings.Join(h.UserKnownHosts, " "),
			"stricthostkeychecking " + strings.Replace(string(h.Strictness), "yes", "true", 1),
			"identitiesonly " + map[bool]string{true: "yes", false: "no"}[h.IdentitiesOnly],
			strings.Replace(fmt.Sprint("connecttimeout ", h.ConnectTimeout.Seconds()), " 0", " none", 1),
			"identityfile " + strings.Join(h.IdentityFiles, "\nidentityfile "),
		}
		if h.Env != nil {
			got = append(got, "setenv "+strings.Join(h.Env, "\nsetenv "))
		}
		for _, line := range got {
			if !strings.Contains(string(output), "\n"+line+"\n") || h.Lacking != "" {
				t.Fatalf("ssh does not have %q, or we lack %q:\n%s", line, h.Lacking, output)
			}
		}
		if strings.Count(string(output), "\nidentityfile ") != len(h.IdentityFiles) || strings.Contains(string(output), "\nhostkeyalias other\n") != (h.HostKeyAlias != "") {
			t.Fatalf("got %+v, and ssh has\n%s", h, output)
		}
	})
}

func TestTheUsersConfigGoesFirst(t *testing.T) {
	local := home(t,
		".ssh/config", "\uFEFFInclude mine/*\r\nSendEnv LC_* X\r\nSendEnv -X\r\n", ".ssh/mine/a", "Port 1\nIdentityAgent ~/${X}", ".ssh/mine/.hidden", "User no",
		"etc/ssh_config", "Include more\nPort 2", "etc/more", "User bob\nGSSAPIAuthentication yes\nBatchMode no")
	h := load(t, local, "BatchMode yes").For("w")
	if h.Port != 1 || h.User != "bob" || !h.BatchMode || h.Agent != local.Home+"/x" || !slices.Equal(h.Env, []string{"LC_A=1"}) || h.Lacking != "" {
		t.Errorf("got %+v", h)
	}
}

func TestNothingIsIgnored(t *testing.T) {
	for config, want := range map[string]string{
		"ProxyCommand nc %h %p":                  "proxycommand",
		"ProxyJump none\nProxyJump hop":          "",
		"Host other\nProxyJump hop":              "",
		"GSSAPIAuthentication yes":               "gssapiauthentication",
		"ForwardAgent yes":                       "forwardagent",
		"ControlMaster auto\nControlPath ~/%C":   "controlpath",
		"SomethingNew yes":                       "somethingnew",
		"ConnectTimeout 500ms":                   "connecttimeout",
		"WarnWeakCrypto no":                      "",
		"Port eighty":                            "port",
		"IdentityFile \"open":                    "a line",
		"IdentityFile ~bob/key":                  "the path",
		"IdentityFile ${UNSET}/key":              "the path",
		"Include %h.conf":                        "a line",
		"Match exec true\nPort 1":                "match",
		"Match host other exec true\nPort 1":     "",
		"PreferredAuthentications password":      "preferredauthentications",
		"ForwardAgent no\nLogLevel ERROR\n\n# x": "",
	} {
		if got := load(t, home(t, ".ssh/config", config)).For("w").Lacking; !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%q lacks %q, want %q", config, got, want)
		}
	}
}

func TestRefusedConfigs(t *testing.T) {
	looping, open := home(t, ".ssh/config", "Include config config config"), home(t, ".ssh/config", "")
	if err := os.Chmod(open.Home+"/.ssh/config", 0o666); err != nil {
		t.Fatal(err)
	}
	for want, local := range map[string]Local{"includes itself": looping, "others can change": open} {
		if _, err := Load(local, "", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestGlob(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`[ab*?\[]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab\[]{0,6}`).Draw(t, "name")
		expression := "^" + strings.NewReplacer("*", ".*", "?", ".", "[", `\[`).Replace(pattern) + "$"
		if glob(pattern, name) != regexp.MustCompile(expression).MatchString(name) {
			t.Fatal("it differs from", expression)
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add("Host w*\nHostName %h.x\nMatch !final user=a\nIdentityFile ~/%r${X}\nEscapeChar none\nConnectTimeout 1h30")
	local := home(f, ".ssh/config", "")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") { // it could name any file
			return
		}
		if err := os.WriteFile(local.Home+"/.ssh/config", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if h := load(t, local).For("w"); h.Lacking == "" && (h.Port < 1 || h.Port > 65535 || h.User == "" || h.HostName == "" || h.Strictness == "" || h.ConnectTimeout < 0) {
			t.Fatalf("got %+v", h)
		}
	})
}
