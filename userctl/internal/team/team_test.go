package team

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"sagent/internal/hint"
	"sagent/internal/proptest"
	"sagent/sshd/keys"
)

func newPair(t testing.TB) keys.Pair {
	t.Helper()
	pair, err := keys.Generate(keys.Ed25519, "a@laptop")
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// digest is the file as compact JSON, or its problems.
func digest(name, text string) string {
	file, err := Parse(name, []byte(text))
	if err != nil {
		return "error: " + err.Error()
	}
	var out strings.Builder
	for _, p := range file.Problems {
		fmt.Fprintf(&out, "%d: %v; %s\n", p.Line, p.Err, hint.Of(p.Err))
	}
	if out.Len() == 0 {
		text, _ := file.Encode(JSON)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	return out.String()
}

func inUTF16(text string) string {
	data := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func TestOneTeamAsPeopleSaveIt(t *testing.T) {
	key := newPair(t).Public.String()
	want := `{ "users": [ { "name": "zoe", "uid": 2001, "groups": [ "lab", "sudo" ], "gecos": "Zoë, ops", "ssh_keys": [ "` + key + `" ] } ] }`
	plain := "name,uid,groups,gecos,ssh_keys\nzoe,2001,lab sudo,\"Zoë, ops\",KEY\n"
	for label, text := range map[string]string{
		"plain.csv":           plain,
		"no extension":        plain,
		"windows.CSV":         "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"unicode.txt":         "UTF16Name\tHome\tUID\tGroups\tGECOS\tSSH keys\r\nzoe\t\t2001\tlab\u00a0sudo\tZoë, ops\tKEY\r\n",
		"excel.csv":           "sep=;\nTeam;;;;\n;;;;\nName ;UID;Groups;GECOS;SSH Keys;Remarks;\n;-;;;\n zoe ;2.001;lab, sudo;Zoë, ops;KEY;new;\n;;;;\n",
		"survey.csv":          "Exported by,User\nUsername,UID Number,Groups,Full Name,SSH Public Key,Email\nzoe,2001,lab sudo,\"Zoë, ops\",KEY,z@example.com\n",
		"staff.csv":           "Name,User name,uid,groups,SSH Key\n\"Zoë, ops\",zoe,2001,lab sudo,KEY\n",
		"own name wins.csv":   "name,uid,groups,gecos,ssh_keys,Full Name,Public key\nzoe,2001,lab sudo,\"Zoë, ops\",KEY,Z,yes\n",
		"two headers.csv":     "Username,UID Number,Groups,Full Name,SSH Key\n" + plain,
		"mac.csv":             strings.NewReplacer("ë", "e\u0308", "\n", "\r", "2001", "2.001E+03").Replace(plain),
		"chat.csv":            "```csv\n" + strings.ReplaceAll(plain, "2001", "２００１") + "```\n",
		"joined.csv":          "name,uid,groups,gecos,ssh_keys\n\ufeff" + plain,
		"wrapped key.csv":     strings.Replace(plain, "KEY", `"`+key[:40]+"\n"+key[40:]+`"`, 1),
		"plain.yaml":          "users:\n  - name: zoe\n    uid: 02001\n    groups: [lab, sudo]\n    gecos: Zoë, ops\n    ssh_keys:\n      - KEY\n",
		"bare list":           "---\n- Name:\u00a0zoe\n  uid: '2001'\n  gid: null\n  groups: lab sudo\n  gecos: Zoë, ops\n  sshKeys: KEY\n---\n",
		"aliases.yml":         "keys: &k [KEY]\nbase: &b {groups: [lab, sudo], uid: 1}\nusers:\n- {<<: *b, name: zoe, uid: 2001, gecos: 'Zoë, ops', ssh_keys: [*k, *k]}\n",
		"escapes.json":        `{"users":[{"ssh_keys":["KEY"],"gecos":"Zo\u00eb, ops","groups":["lab"," sudo"],"uid":2001.0,"name":"zoe","home":null}]}`,
		"JSON without a name": want,
	} {
		text = strings.ReplaceAll(text, "KEY", key)
		if rest, ok := strings.CutPrefix(text, "UTF16"); ok {
			text = inUTF16(rest)
		}
		if got := digest(label, text); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", label, got, want)
		}
	}
}

func TestOnlyNullKeepsAList(t *testing.T) {
	for text, want := range map[string]string{
		"name,uid,groups,gecos,ssh_keys\na,,,,":  `"name": "a", "groups": [], "gecos": "", "ssh_keys": [] }`,
		"name,uid,groups,gecos,ssh_keys\na":      `"name": "a", "groups": [], "ssh_keys": [] }`,
		"- name: a\n  ssh_keys:\n  groups: null": `"name": "a", "groups": null, "ssh_keys": [] }`,
		"name,groups,ssh_keys\na,NULL,null":      `"name": "a", "groups": null, "ssh_keys": null }`,
		"- name: no\n  internal_ssh: no":         `"name": "no", "groups": [], "ssh_keys": [], "internal_ssh": false }`,
	} {
		if got := digest("", text); !strings.Contains(got, want) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestProblems(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{".csv", "Team\n\nname,uid\n\na,7000\nb,7000", `6: the uid 7000 is also that of "a" on line 5`},
		{".csv", "name\na\na", `3: the user "a" is also on line 2`},
		{".csv", "name,gecos\na,\"x\ny\"\nb c,", "2: the gecos has a colon or a control character; remove it: the account files cannot hold one\n4: the user name"},
		{".csv", "name,uid\na,1.23457E+06", "2: the uid \"1.23457E+06\" is not a whole number"},
		{".csv", "name,uid\na,4294967295", "2: 4294967295 is not a valid id"},
		{".csv", "name,gecos\na,Smith, John", "2: cell 3 of the row has no column"},
		{".csv", "name,ssh_kyes\na,", "1: \"ssh_kyes\" is not a field; did you mean ssh_keys?"},
		{".csv", "account,uid\na,", "did you mean name?"},
		{".csv", "name,User ID\na,70112", "did you mean uid?"},
		{".csv", "Username,Full Name\na,A\nFull Name,Username\nB,b", "3: a second header starts here"},
		{".csv", "Name,User,SSH Key\nAlice,asmith,", "1: \"User\" and another column both"},
		{".csv", "Login,Groups,Email\na,,\nLogin,Groups,Phone\nb,,", "3: a second header starts here"},
		{".csv", "User,Groups\na,\nGroups,Login\n,b", "3: a second header starts here"},
		{".csv", "User,admin\nDate,today\nUsername,Email\na,", "3: a second header starts here"},
		{".csv", "name,Name\na,b", "1: name is given twice"},
		{".csv", "name,uid\na,2001\nname,uid,groups\nb,2002,lab", "3: a second header starts here"},
		{".csv", "Login,Name\nasmith,Alice", "1: \"Login\" and another column both look like the login name"},
		{".csv", "Username,Name,gecos\nasmith,Alice,", "1: \"Username\" and another column both"},
		{".csv", "a,2001", "1: the file has no header"},
		{".csv", "name,gecos\na,\"open\nb,", "2: extraneous or missing"},
		{".csv", "name,uid\na,2001\nTotal,2002", "3: the last row is a total"},
		{".csv", "name,home\na,home/a", "2: the home \"home/a\" is not an absolute path"},
		{".csv", "name,internal_ssh\na,maybe", "2: internal_ssh is \"maybe\"; write true or false"},
		{".csv", "PK\x03\x04", "a workbook"},
		{".csv", " \n", "it is empty"},
		{".yaml", "users:\n- name: a\n  ssh_kyes: []", "3: \"ssh_kyes\" is not a field; did you mean ssh_keys?"},
		{".yaml", "user:\n- name: a", "1: \"user\" is not a field; did you mean users?"},
		{".yaml", "- name: a\n  ssh_keys:\n  - ssh-rsa AAAAB3", "3: ssh_keys: the key is cut short"},
		{".yaml", "- name: a\n  name: b", "2: name is given twice"},
		{".yaml", "- uid: 2001", "1: the user has no name"},
		{".yaml", "- name: [a, b]", "1: name is a list"},
		{".yaml", "- name: a\n  gecos: {room: 4}", "2: gecos holds a mapping"},
		{".yaml", "- alice", "1: this user has no fields"},
		{".yaml", "- name: a\n---\n- name: b", "2: a second YAML document"},
		{".yaml", "users:\n\t- name: a", "2: this is not valid YAML: the line is indented with a tab"},
		{".json", "[\n{\"name\": \"a\"},\n]", "3: this is not valid JSON: invalid character ']' looking for beginning of value; JSON allows no comma"},
		{".json", "[\n{\"name\": \"a\",\n\"groups\": [\"x:y\"]}]", "3: the group name \"x:y\" has a space, colon"},
	} {
		if got := digest(c.name, c.text); !strings.Contains(got, c.want) {
			t.Errorf("%q: got\n%s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestAPrivateKeyIsNeverQuoted(t *testing.T) {
	private := string(newPair(t).Private)
	for _, text := range []string{"name,ssh_keys\na,\"" + private + `"`, "name,ssh_keys\na," + private, "name,groups\na,\"" + private + `"`} {
		got := digest("", text)
		if !strings.Contains(got, "private key") {
			t.Errorf("got %s", got)
		}
		for _, line := range strings.Split(private, "\n")[1:5] {
			if strings.Contains(got, line[:16]) {
				t.Errorf("got %s", got)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	const over = MaxMembers + 1
	for _, c := range []struct{ text, want string }{
		{bomb + "users: [{name: a, groups: *a30}]", "its aliases expand"},
		{"users: &u [{name: a, groups: *u}]", "its aliases expand"},
		{"name\n" + strings.Repeat("a\n", over), "more than 100,000 users"},
		{strings.Repeat("- name: a\n", over), "more than 100,000 users"},
		{"[" + strings.Repeat(`{"name":"a"},`, over) + "{}]", "more than 100,000 users"},
		{"[" + strings.Repeat(`{},`, over) + "{}]", "more than 100,000 users"},
		{"users: [" + strings.Repeat("a,", maxNodes) + "]", "more than 4,000,000 values"},
		{strings.Repeat("#", MaxSize+1), "larger than 64 MB"},
	} {
		if got := digest("", c.text); !strings.Contains(got, c.want) {
			t.Errorf("%.40q: got %.200s", c.text, got)
		}
	}
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		gecos := strings.TrimSpace(rapid.StringMatching(`[a-cé=+@'",;#{ |-]{0,12}`).Draw(t, "gecos"))
		name := rapid.SampledFrom([]string{"a", "no", "null", "true", "1e3", "=a"}).Draw(t, "name")
		format := rapid.SampledFrom([]Format{YAML, JSON, CSV}).Draw(t, "format")
		out, err := File{Members: []Member{{Name: name, Gecos: &gecos}}}.Encode(format)
		if err != nil {
			t.Fatal(err)
		}
		if file, err := Parse("", out); err != nil || len(file.Members) != 1 || file.Members[0].Name != name || *file.Members[0].Gecos != gecos {
			t.Fatalf("%s gave %+v, %v", out, file, err)
		}
		if format != CSV {
			return
		}
		rows, _ := csv.NewReader(strings.NewReader(string(out))).ReadAll()
		for part := range strings.SplitSeq(strings.Join(rows[1], ";"), ";") {
			if part = strings.TrimSpace(part); part != "" && strings.ContainsAny(part[:1], "=+-@") {
				t.Fatalf("a spreadsheet would run %q", part)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("name;uid;groups;gecos\na;2.001;b c;\"d\"")
	f.Add("x: &x {shell: /a}\nusers: [{<<: *x, name: a, groups: [b]}]\ngroup_ids: {b: 1}")
	f.Add(`{"users": [{"name": "a", "home": "/h", "ssh_keys": ["` + newPair(f).Public.String() + `"]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, _ := Parse("", []byte(text))
		for _, m := range file.Members {
			r := recordOf(m)
			if fields := fmt.Sprint(r.Name, r.Shell, r.Home, list(r.Groups), plainText(r.Gecos)); strings.ContainsAny(fields, ":\n") || r.Name == "" {
				t.Errorf("%q gave %q", text, fields)
			}
		}
	})
}

func TestAGroupDoesNotMakeYAMLPassForCSV(t *testing.T) {
	for _, text := range []string{"users:\n- name: a\n  groups:\n  - login\n", "- {groups: [x, login, y], name: a}"} {
		if got := digest("-", text); !strings.Contains(got, `"name": "a", "groups": [`) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestKeysThatAreNotKnownAreNotWrittenAsNone(t *testing.T) {
	out, err := File{Members: []Member{{Name: "a"}}}.Encode(CSV)
	if got := digest(".csv", string(out)); err != nil || !strings.Contains(got, `"groups": null, "gecos": "", "ssh_keys": null`) {
		t.Errorf("got %s, %v", got, err)
	}
}
