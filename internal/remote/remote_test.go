package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/internal/sshconfig"
)

func TestKnownHostsAgreeWithSSHKeygen(t *testing.T) {
	const key = " ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
	path := filepath.Join(t.TempDir(), "known_hosts")
	names := []string{"w1", "w2", "[w1]:2222", "10.0.0.1"}
	hosts := append([]string{"W1,10.0.0.1", "*", "w*,!w2", "w?", "[w*]:2222", "#w1", "@cert-authority w1*", "@revoked *", hashName("w1"), hashName("[w1]:2222")}, names...)
	proptest.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(hosts), 1, 6).Draw(t, "hosts"), key+"\n") + key + " comment\n"
		name := rapid.SampledFrom(names).Draw(t, "name")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		theirs, err := exec.CommandContext(t.Context(), "ssh-keygen", "-F", name, "-f", path).Output()
		if err != nil && !errors.As(err, new(*exec.ExitError)) {
			t.Fatal(err)
		}
		if ours := readKnownHosts(path).lookUp(name); len(ours) != bytes.Count(theirs, []byte(" found: line ")) {
			t.Fatalf("we found %v, and ssh-keygen\n%s", ours, theirs)
		}
	})
}

func FuzzKnownHosts(f *testing.F) {
	f.Add("@revoked a,*b t k\n|1|AAAA|AAAA t k\nw t k", "w")
	f.Fuzz(func(t *testing.T, text, name string) {
		for _, e := range parseKnownHosts("", text).lookUp(name) {
			if line := strings.Split(text, "\n")[e.line-1]; !strings.Contains(line, e.key) || !strings.Contains(line, e.marker) {
				t.Fatalf("%+v is not from %q", e, line)
			}
		}
	})
}

func TestChoose(t *testing.T) {
	for list, want := range map[string]string{"": "a1 a2 b", "b,a1,x": "b a1", "+old": "a1 a2 b old", "-a*": "b", "^b": "b a1 a2", "x": ""} {
		if got := choose(list, []string{"a1", "a2", "b"}, []string{"old"}); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q gave %q", list, got)
		}
	}
}

func FuzzChoose(f *testing.F) {
	f.Add("^b,a*")
	f.Fuzz(func(t *testing.T, list string) {
		got := choose(list, []string{"a1", "a2", "b"}, []string{"old"})
		if len(slices.Compact(slices.Sorted(slices.Values(got)))) != len(got) || (strings.HasPrefix(list, "-") && slices.Contains(got, "old")) {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzEscape(f *testing.F) {
	f.Add("a\r~~.\n~.")
	f.Fuzz(func(t *testing.T, typed string) {
		read := func(keys io.Reader) (string, error) {
			var got strings.Builder
			_, err := io.Copy(&got, &escapeReader{from: keys, escape: '~'})
			return got.String(), err
		}
		whole, wholeErr := read(strings.NewReader(typed))
		apart, apartErr := read(iotest.OneByteReader(strings.NewReader(typed)))
		if whole != apart || !errors.Is(wholeErr, apartErr) || (!strings.Contains(typed, "~") && whole != typed) {
			t.Errorf("got %q at once, and %q key by key", whole, apart)
		}
	})
}

func TestEscape(t *testing.T) {
	for typed, want := range map[string]string{"~.x": "!", "a\r~.": "a\r!", "a~.": "a~.", "~~.": "~.", "\r~/x": "\r~/x", "~\r~.": "~\r!"} {
		for _, keys := range []io.Reader{strings.NewReader(typed), iotest.OneByteReader(strings.NewReader(typed))} {
			got, err := io.ReadAll(&escapeReader{from: keys, escape: '~'})
			if errors.Is(err, errEscaped) {
				got = append(got, '!')
			}
			if string(got) != want {
				t.Errorf("%q gave %q", typed, got)
			}
		}
	}
}

func TestNameModules(t *testing.T) {
	for text, want := range map[string]bool{"hosts: files [NOTFOUND=return] dns # ldap": false, "passwd: sss\nhosts:\tfiles ldap dns": true, "": false} {
		if hasNameModules(text) != want {
			t.Errorf("wrong about %q", text)
		}
	}
}

func FuzzNameModules(f *testing.F) {
	f.Add("hosts: files [NOTFOUND=return] ldap")
	f.Fuzz(func(t *testing.T, text string) {
		if hasNameModules("#"+strings.ReplaceAll(text, "\n", "\n#")) || hasNameModules(text) != hasNameModules("passwd: sss\n"+text) {
			t.Error("a comment or another database counts")
		}
	})
}

func TestRelayDoesNotWaitForAProcessThatStays(t *testing.T) {
	hold, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer release.Close()
	defer hold.Close()
	var got bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "cat <&3 & head -c 300000 /dev/zero")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &got, os.Stderr, []*os.File{hold}
	finish, err := relayOutput(cmd)
	if err = errors.Join(err, cmd.Run(), finish()); err != nil || got.Len() != 300000 {
		t.Errorf("got %d bytes, %v", got.Len(), err)
	}
}

// The real ssh is handed each of these, and dials a port of loopback that has just been closed.
func TestHandOver(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	_ = listener.Close()
	known := filepath.Join(t.TempDir(), "known_hosts")
	for name, c := range map[string]struct{ knownHosts, option string }{
		"a damaged host key":  {"* ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEB", "Compression=no"},
		"a newer type of key": {"* ssh-mldsa44-ed25519@openssh.com AAAAA25ldw==", "Compression=no"},
		"ML-DSA is turned on": {"", "PubkeyAcceptedAlgorithms=+ssh-mldsa*,ssh-ed25519"},
		"a line for ssh":      {"", "Compression=yes"},
	} {
		if err := os.WriteFile(known, []byte(c.knownHosts), 0o600); err != nil {
			t.Fatal(err)
		}
		lookUps := 0
		client, err := New(sshconfig.Local{User: "alice", Home: t.TempDir()}, Options{
			ConfigFile:  "none",
			ConfigLines: []string{c.option, "Port=" + port, "UserKnownHostsFile=" + known, "StrictHostKeyChecking=accept-new"},
			Address:     func(context.Context, string) string { lookUps++; return "127.0.0.1" },
		})
		if err != nil {
			t.Fatal(err)
		}
		client.resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }}
		var said bytes.Buffer
		status, err := client.Run(t.Context(), "w.invalid", Command{Line: "true", Stdout: io.Discard, Stderr: &said})
		if status != 255 || err != nil || lookUps != 1 || !strings.HasPrefix(said.String(), "ssh: ") && !strings.Contains(said.String(), "command-line") {
			t.Errorf("%s: status %d, %v, after %d look-ups; ssh said %q", name, status, err, lookUps, &said)
		}
	}
}
