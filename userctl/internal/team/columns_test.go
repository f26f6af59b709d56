package team

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoColumnOfKeysIsDropped(t *testing.T) {
	first, second := newPair(t).Public.String(), newPair(t).Public.String()
	// The first user's name, uid, groups and number of keys.
	for text, want := range map[string]string{
		"Timestamp,Username,Please paste it here\n1/2/2026,ann,KEY":     "ann false [] 1",
		"name,ssh_keys,Second laptop\nann,KEY,OTHER":                    "ann false [] 2",
		"name,SSH Key,Public key\nann,KEY,KEY":                          "ann false [] 1",
		"name,\nann,KEY":                                                "ann false [] 1",
		"ID,Username,Your key\n1,ann,KEY\n2,bob,":                       "ann false [] 1",
		"Cluster username,Group,Your SSH public key (optional)\nann,x,": "ann false [x] 0",
		"name,Old key\nann,KEY":                                         "it is not clear whether they may log in",
		"ID,Username\n70112,ann":                                        "did you mean uid?",
		"GitHub username,uid\nann,":                                     "no row has a column called name",
		"ann,2001,KEY":                                                  "start with a header",
	} {
		text = strings.NewReplacer("KEY", first, "OTHER", second).Replace(text) + "\n"
		got := digest(".csv", text)
		if file, err := Parse(".csv", []byte(text)); err == nil && len(file.Problems) == 0 {
			m := file.Members[0]
			got = fmt.Sprint(m.Name, " ", m.UID != nil, " ", list(m.Groups), " ", len(*m.Keys))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestBytesThatAreNotUTF8AreNeverGuessedAt(t *testing.T) {
	file, err := Parse(".csv", []byte("name,gecos\nann,Zoë\nbob,Zo\xeb\njos\xe9,\n"))
	if err != nil || len(file.Problems) != 2 || file.Problems[0].Line != 3 || !strings.Contains(file.Problems[0].Err.Error(), "not UTF-8") {
		t.Fatalf("got %+v, %v", file.Problems, err)
	}
	if ann, bob := file.Members[0], file.Members[1]; ann.Flawed || *ann.Gecos != "Zoë" || !bob.Flawed || bob.Gecos != nil {
		t.Errorf("got %+v and %+v", ann, bob)
	}
	if !file.Mentions("josé", 2001, nil) || file.Mentions("jose", 2001, nil) {
		t.Error("the garbled name is not taken for josé alone")
	}
	if got := digest(".csv", inUTF16("name\nann\n")[2:]); !strings.Contains(got, "no byte order mark") {
		t.Errorf("got %s", got)
	}
}

func TestWhatIsTooLargeIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"name,gecos\nann" + strings.Repeat(",", maxNodes+1) + "\n": errTooDense.Error(),
		"name,gecos\nann," + strings.Repeat("x", 33_000) + "\n":    "longer than 4096 bytes",
	} {
		if got := digest(".csv", text); !strings.Contains(got, want) {
			t.Errorf("got %.200s, want %s", got, want)
		}
	}
}
