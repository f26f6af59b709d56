package team

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWhatAFlawedEntryIsStillGoodFor(t *testing.T) {
	// The first user's groups, number of keys and status; - is for what stays as it is.
	for text, want := range map[string]string{
		"- {name: a, groups: [x], ssh_keys: [], shell: sh}":         "[x] 0 -",
		"- {name: a, groups: [x/y], ssh_keys: [bad], active: no}":   "- - out",
		"- {name: a, groups: [x], ssh_keys: [], ssh_kyes: [KEY]}":   "[x] - -",
		"- {name: a, groups: [x], ssh_keys: [{name: b}]}":           "[x] - -",
		"- {name: a, groups: [x], groups: [y], locked: 1}":          "- - out",
		"- {name: a, name: b, groups: [x], active: no}":             "- - -",
		"- {name: a, groups: [x]}\n- {name: a, groups: y, left: x}": "[x y] - out",
		"users:\n- name: a\n  groups: [x]\nssh_keys: [KEY]":         "[x] - -",
		"name,gecos,groups,ssh_keys\na,Lee, Ann,x,KEY":              "- - -",
		"name,groups,ssh_keys,active\na,x,bad,no":                   "[x] - out",
		"name,groups,ssh_kyes,active\na,x,,no":                      "- - out",
	} {
		file, err := Parse("", []byte(strings.ReplaceAll(text, "KEY", newPair(t).Public.String())))
		if err != nil || len(file.Members) != 1 || !file.Members[0].Flawed {
			t.Fatalf("%q: got %+v, %v", text, file, err)
		}
		m, got := file.Members[0], []string{"-", "-", "-"}
		if m.Groups != nil {
			got[0] = fmt.Sprint(*m.Groups)
		}
		if m.Keys != nil {
			got[1] = fmt.Sprint(len(*m.Keys))
		}
		if m.IsInactive() {
			got[2] = "out"
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestWhomAFlawedEntryMayBeAbout(t *testing.T) {
	key := newPair(t).Public
	for text, want := range map[string]bool{
		"name,gecos\na,\"open\nbob,\n":                      true,
		"name,gecos\na,\"x\nbob,y\"\n":                      true,
		"name,gecos\nBob <b@example.com>,\n":                true,
		"name,gecos\na,\nname,uid\nbob,2002\n":              true,
		"name,ssh_keys\n," + key.String() + "\n":            true,
		"users:\n- name: a\nname: bob\n":                    true,
		"- name: a\n  ssh_keys:\n  - name: bob\n":           true,
		"- {name: a, gecos: bob}\n- {name: c, shell: sh}\n": false,
		"- {name: a, ssh_keys: [bad bob@laptop]}\n":         false,
		"- {naem: bobby}\n":                                 false,
	} {
		file, err := Parse("", []byte(text))
		if err != nil || file.Mentions("bob", 2001, []string{key.Fingerprint()}) != want {
			t.Errorf("%q: want %v, got the error %v", text, want, err)
		}
	}
}

func FuzzOver(f *testing.F) {
	f.Add("- {name: a, groups: [x, y]}\n- {name: b}\n- {name: c}\n", "- {name: a, groups: [x], shell: sh}\n- {naem: b}\n", true)
	f.Add("name,groups,active\na,x,no\n", "name\na\n", false)
	f.Fuzz(func(t *testing.T, before, after string, applied bool) {
		last, _ := Parse("", []byte(before))
		file, _ := Parse("", []byte(after))
		for _, m := range file.Over(last, applied).Members {
			i := slices.IndexFunc(file.Members, func(other Member) bool { return other.Name == m.Name })
			if i < 0 {
				if len(file.Problems) == 0 {
					t.Errorf("%s is back", m.Name)
				}
				continue
			}
			now := file.Members[i]
			dropped := func(group string) bool { return now.Groups != nil && !slices.Contains(*now.Groups, group) }
			if slices.ContainsFunc(list(m.Groups), dropped) || (now.IsInactive() && !m.IsInactive()) {
				t.Errorf("%+v has more than %+v", m, now)
			}
		}
	})
}
