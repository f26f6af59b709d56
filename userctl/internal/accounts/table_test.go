package accounts

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestPutKeepsOtherLines(t *testing.T) {
	for before, want := range map[string]string{
		"":                          "new:x\n",
		"# note\r\n\nold:y":         "# note\r\n\nold:y\nnew:x\n",
		"old:y\n+@nis::\n":          "old:y\nnew:x\n+@nis::\n",
		"newer:1\nnew:stale\nz:2\n": "newer:1\nnew:x\nz:2\n",
	} {
		table := ParseTable(before)
		if table.Put("new", "x"); table.String() != want {
			t.Errorf("%q became %q, want %q", before, table, want)
		}
	}
}

func TestEditList(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		members := rapid.SliceOfDistinct(rapid.StringMatching(`[ab]{1,3}`), rapid.ID).Draw(t, "members")
		table := ParseTable("sudoers:x:1:\nsudo:x:27:\n")
		for range 2 {
			for _, member := range members {
				table.EditList("sudo", MembersField, []string{member, "gone"}, nil)
				table.EditList("sudo", MembersField, nil, []string{"gone"})
				table.EditList("absent", MembersField, []string{member}, nil)
			}
		}
		if want := "sudoers:x:1:\nsudo:x:27:" + strings.Join(members, ",") + "\n"; table.String() != want {
			t.Fatalf("got %q, want %q", table, want)
		}
	})
}

func TestALongLineIsFoundAsItIsNow(t *testing.T) {
	table := ParseTable("users:x:100:" + strings.Repeat("a,", 1000) + "b\n")
	if table.EditList("users", MembersField, []string{strings.Repeat("c", 2000)}, nil); len(table.Find("users").List(MembersField)) != 3 {
		t.Errorf("got %.40q", table.Find("users"))
	}
}

func TestDeleteTakesEveryLineOfAName(t *testing.T) {
	table := ParseTable("a:1:5\nb:7:1\na:9:5")
	if table.Delete("a"); table.String() != "b:7:1\n" || table.Find("a") != nil || table.NameOf(5) != "" {
		t.Errorf("got %q", table)
	}
}

func FuzzTable(f *testing.F) {
	f.Add("root:x:0:0::/root:/bin/sh\n+\n#")
	f.Fuzz(func(t *testing.T, text string) {
		table := ParseTable(text)
		if table.String() != text {
			t.Fatalf("%q became %q", text, table)
		}
		rows := len(slices.Collect(table.Rows()))
		if table.Put("new", "x", "7"); table.Find("new").ID(IDField) != 7 || len(slices.Collect(table.Rows())) < rows {
			t.Errorf("%q became %q", text, table)
		}
	})
}

func TestAMemberLeavesEveryLineOfASplitGroup(t *testing.T) {
	table := ParseTable("sudo:x:27:a\nusers:x:100:c\nsudo:x:27:b,c\n")
	table.EditList("sudo", MembersField, []string{"d"}, []string{"c"})
	if got := table.String(); got != "sudo:x:27:a,d\nusers:x:100:c\nsudo:x:27:b\n" {
		t.Errorf("got %q", got)
	}
}
