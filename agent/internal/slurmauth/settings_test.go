package slurmauth

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/hint"
	"sagent/internal/proptest"
)

func TestParseControllers(t *testing.T) {
	for list, want := range map[string]string{
		"ctl":                    "ctl:6817",
		"a.b.svc.:7000 , b ,":    "a.b.svc.:7000,b:7000",
		"10.0.0.1":               "10.0.0.1:6817",
		"fd00::1":                "[fd00::1]:6817",
		"[fd00::1],[::1]:7":      "[fd00::1]:7,[::1]:7",
		"":                       "no controller is set",
		"a:1,b:2":                "different ports",
		"a:0":                    "from 1 to 65535",
		"a:":                     "from 1 to 65535",
		":6817":                  "1 to 253 characters",
		"tcp://a:1":              "it is a URL",
		"-a":                     "cannot have '-'",
		"a\nSlurmUser=root":      `cannot have '\n'`,
		"fe80::1%eth0":           "zone",
		"[ctl]":                  "cannot have '['",
		strings.Repeat("a,", 17): "more than the limit",
	} {
		all, err := ParseControllers(list)
		if got := joinAddresses(all); err == nil && got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		} else if err != nil && (!strings.Contains(err.Error(), want) || hint.Of(err) == "") {
			t.Errorf("%q: got %v, want %q and a hint", list, err, want)
		}
	}
}

func TestAddressesReadBack(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := Address{
			rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,20}|fd00::[0-9a-f]{1,4}`).Draw(t, "host"), rapid.Uint16Min(1).Draw(t, "port"),
		}
		if got, err := ParseControllers(want.String()); err != nil || len(got) != 1 || got[0] != want {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func FuzzParseControllers(f *testing.F) {
	f.Add("a:1,[::1]")
	f.Fuzz(func(t *testing.T, list string) {
		if all, err := ParseControllers(list); err == nil {
			text := joinAddresses(all)
			if again, err := ParseControllers(text); err != nil || !slices.Equal(again, all) || strings.ContainsAny(text, " \n=#") {
				t.Errorf("%q reads back as %v, %v", text, again, err)
			}
		}
	})
}

func noEnv(string) string { return "" }

func TestParseOptions(t *testing.T) {
	for words, want := range map[string]string{
		"--conf-server a:1 -v":                    "{a:1   [-v] 0 false false}",
		"--systemd -D -vDv --conf=a --key-file k": "{a k  [-vv] 0 false false}",
		"--port 7 --disable-reconfig -f Dv":       "{   [--port 7 --disable-reconfig -f Dv] 7 true false}",
		"--ca-cert-file=c --jwks-file=j --c x":    "{  j [--ca-cert-file=c --c x] 0 false true}",
	} {
		if got, err := ParseOptions(strings.Fields(words), noEnv); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v; want %s", words, got, err, want)
		}
	}
	for _, words := range []string{"-v --conf-server", "--port=x"} {
		if _, err := ParseOptions(strings.Fields(words), noEnv); err == nil {
			t.Errorf("%s was accepted", words)
		}
	}
}

func TestUnknownOptionsPassUnchanged(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(rapid.StringMatching(`(-v|--x)?[a $;=()]{0,6}`)).Draw(t, "words")
		if got, err := ParseOptions(words, noEnv); err != nil || !slices.Equal(got.rest, words) {
			t.Fatalf("got %q, %v", got.rest, err)
		}
	})
}

func FuzzParseOptions(f *testing.F) {
	f.Add("-Dv --conf-server a --port 1")
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Split(line, " ")
		if o, err := ParseOptions(words, noEnv); err == nil && len(o.rest) > len(words) {
			t.Errorf("%q became %q", words, o.rest)
		}
	})
}

const secret = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"

func entry(id, more string) string {
	return `{"kty":"oct","alg":"HS256","kid":"` + id + `","k":"` + secret + `"` + more + `}`
}

func readKey(t *testing.T, content string, jwks bool) (Key, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return KeyFile{path, jwks}.Read()
}

func TestAPlainKeyIsNeverTidied(t *testing.T) {
	const content = "\xff\xfe \r\n\x00key\n"
	if key, err := readKey(t, content, false); err != nil || string(key.content) != content {
		t.Errorf("got %q, %v", key.content, err)
	}
}

func TestBadJWKS(t *testing.T) {
	list := func(entries ...string) string { return `{"keys":[` + strings.Join(entries, ",") + `]}` }
	const isDefault = `,"use":"Default"`
	for want, content := range map[string]string{
		"is empty":              " \n",
		"broken at byte 1":      secret,
		"missing or empty":      `{}`,
		"list of objects":       `{"keys":"` + secret + `"}`,
		`key 2 repeats a "kid"`: list(entry("a", ""), entry("a", "")),
		"a second default":      list(entry("a", isDefault), entry("b", ""), entry("c", isDefault)),
		`has no "kid"`:          list(entry("", "")),
		`"alg": "HS256"`:        list(entry("a", `,"alg":"RS256"`)),
		"shorter than 16":       list(entry("a", `,"k":"c2hvcnQ"`)),
		"not base64":            list(entry("a", `,"k":"!`+secret+`"`)),
		`needs "kty"`:           list(strings.Replace(entry("a", ""), "kty", "KTY", 1)),
		"is missing":            strings.Replace(list(entry("a", "")), "keys", "Keys", 1),
		"not a number":          list(entry("a", `,"exp":"`+secret+`"`)),
		"larger than":           strings.Repeat("x", maxKeySize+1),
	} {
		_, err := readKey(t, content, true)
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" || strings.Contains(err.Error(), secret[:6]) {
			t.Errorf("got %v, want %q, a hint and no secret", err, want)
		}
	}
}

func TestJWKSSigner(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.Byte(), 16, 40).Draw(t, "secret")
		encoding := rapid.SampledFrom([]*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding}).Draw(t, "encoding")
		signer := entry("signer", `,"exp":1900000000,"k":"`+encoding.EncodeToString(want)+`"`)
		entries := signer + "," + entry("other", "")
		if rapid.Bool().Draw(t, "marked") {
			entries = entry("other", "") + "," + strings.Replace(signer, "{", `{"use":"default",`, 1)
		}
		if got, err := parseJWKS([]byte(`{"keys":[` + entries + `]}`)); err != nil || got.ID != "signer" || !slices.Equal(got.Secret, want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func FuzzParseJWKS(f *testing.F) {
	f.Add([]byte(`{"keys":[` + entry("a", "") + `]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		if key, err := parseJWKS(content); err == nil && (key.ID == "" || len(key.Secret) < minJWKSKey) {
			t.Errorf("accepted %v", key)
		}
	})
}
