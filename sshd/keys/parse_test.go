package keys

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"pgregory.net/rapid"

	"sagent/internal/hint"
	"sagent/internal/proptest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	small   = must(Generate(Ed25519, "a@laptop"))
	rsaHalf = sync.OnceValue(func() *rsa.PublicKey { return &must(rsa.GenerateKey(rand.Reader, 2048)).PublicKey })
)

func large(comment string) Public {
	return Public{key: must(ssh.NewPublicKey(rsaHalf())), comment: comment}
}

func wrap(text string, width int) string {
	var lines []string
	for chunk := range slices.Chunk([]byte(text), width) {
		lines = append(lines, string(chunk))
	}
	return strings.Join(lines, "\n")
}

func lines(keys []Public) string {
	var all []string
	for _, key := range keys {
		all = append(all, key.String())
	}
	return strings.Join(all, "\n")
}

func TestAcceptedForms(t *testing.T) {
	a, b := small.Public.String(), large("").String()
	blob := base64.StdEncoding.EncodeToString(large("").key.Marshal())
	const options = `from="192.0.2.0/24",No-Pty,command="echo \"a, b\"" `
	for name, c := range map[string]struct{ text, want string }{
		"nothing":           {"# no keys\n\n", ""},
		"Windows":           {"\ufeff" + a + "\r\n", a},
		"UTF-16":            {"\xff\xfe" + strings.Join(strings.Split(a, ""), "\x00") + "\x00", a},
		"odd spaces":        {"\u200b " + strings.ReplaceAll(a, " ", "\u00a0\t"), a},
		"twice":             {a + "\n" + a + " again", a},
		"from a chat":       {"```text\n" + a + "\n```", a},
		"two":               {"# one\n" + a + "\n\n" + b, a + "\n" + b},
		"options":           {options + a, options + a},
		"escape in comment": {a + "\x1b[2J", a + "[2J"},
		"broken at a space": {strings.Replace(b, " ", "\n", 1), b},
		"PuTTY": {
			"---- BEGIN SSH2 PUBLIC KEY ----\nComment: \"long \\\none\"\n" + wrap(blob, 64) + "\n---- END SSH2 PUBLIC KEY ----\n" + a,
			b + " long one\n" + a,
		},
		"PEM":     {string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(rsaHalf()))})), b},
		"PKCS #1": {string(pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(rsaHalf())})), b},
	} {
		if got, err := Parse([]byte(c.text)); err != nil || lines(got) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, lines(got), err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	a, b := small.Public.String(), large("b").String()
	for want, text := range map[string]string{
		"two keys are on one line":         a + b,
		`"alice:" is not an sshd option`:   "alice: " + a,
		"line 1: the key is cut short":     b[:200] + "\n" + a,
		"line 3: the key is cut short":     a + "\n\n" + b[:201],
		"a fingerprint, not a key":         "256 " + small.Public.Fingerprint() + " a@laptop (ED25519)",
		"a private key":                    a + "\n" + string(small.Private),
		"of type ssh-ed25519, not ssh-rsa": strings.Replace(a, "ssh-ed25519", "ssh-rsa", 1),
		"needs a value in double quotes":   "from=192.0.2.1 " + a,
		"takes no value":                   `no-pty="x" ` + a,
		"is not closed":                    `command="x ` + a,
		"not an SSH public key":            "hunter2",
		"characters that base64 does not":  strings.Replace(a, "AAAA", "AA!A", 1),
		"only from OpenSSH 10.4":           postQuantum + " AAAAH3Nz",
		"larger than 1024 KiB":             strings.Repeat("#", MaxSize+1),
		"this block is not a public key":   "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----",
	} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("got %v, want %q and a hint", err, want)
		} else if strings.Contains(err.Error(), "AAAA") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes its input: %v", err)
		}
	}
}

func TestWrappedKeysAreRejoined(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		key := rapid.SampledFrom([]Public{large(""), {key: small.Public.key}}).Draw(t, "key")
		text := wrap(key.String(), rapid.IntRange(20, 120).Draw(t, "width")) + " a@b\n"
		if got, err := Parse([]byte(text)); err != nil || lines(got) != key.String()+" a@b" {
			t.Fatalf("%q: got %q, %v", text, lines(got), err)
		}
	})
}

func TestGeneratedPairsMatch(t *testing.T) {
	for _, kind := range []Type{Ed25519, ECDSA, RSA} {
		pair := must(Generate(kind, "c"))
		if got := ssh.FingerprintSHA256(must(ssh.ParsePrivateKey(pair.Private)).PublicKey()); got != pair.Public.Fingerprint() {
			t.Errorf("%s: the halves differ", kind)
		}
	}
}

func TestStoredLinesAreReadAsSSHDDoes(t *testing.T) {
	a := small.Public.String()
	for line, want := range map[string]string{
		a + "\r\n": "usable", `	 command="a b",no-pty	` + a: "usable", "alice: " + a: "ignored", "\ufeff" + a: "none",
		"# " + a: "none", strings.ReplaceAll(a, " ", "\u00a0"): "none", "": "none", "ssh-ed25519 " + a: "ignored",
	} {
		got := "none"
		if key, usable := Stored(line); usable && key.Fingerprint() == small.Public.Fingerprint() && key.Comment() == "a@laptop" {
			got = "usable"
		} else if key != nil && !usable {
			got = "ignored"
		}
		if got != want {
			t.Errorf("%q is %s, want %s", line, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`restrict,from="a" ` + small.Public.String()))
	f.Add([]byte(`from="!::/8,10.0.0.0/8",expiry-time="203001011200Z",permitopen="[::1]:22",tunnel="1",environment="A=\"" ` + small.Public.String()))
	f.Add([]byte("---- BEGIN SSH2 PUBLIC KEY ----\nComment: x\n" + strings.Fields(small.Public.String())[1] + "\n---- END SSH2 PUBLIC KEY ----"))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, _ := Parse(data)
		for _, key := range keys {
			if stored, usable := Stored(key.String()); !usable || stored.Fingerprint() != key.Fingerprint() {
				t.Errorf("%q does not read back", key)
			}
		}
	})
}

func FuzzStored(f *testing.F) {
	f.Add(`no-pty,,from="10.0.0.0/8, a",permitlisten="1"`)
	f.Fuzz(func(t *testing.T, options string) {
		if key, usable := Stored(options + " " + small.Public.String()); usable && key == nil {
			t.Error("no key is usable")
		} else if usable && !strings.ContainsAny(options, "\r\n") {
			if again, usable := Stored(key.String()); !usable || again.Fingerprint() != key.Fingerprint() {
				t.Errorf("%q does not read back", key)
			}
		}
	})
}
