package mounttable

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestAnyPathSurvivesTheKernelsEscapes(t *testing.T) {
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace
	paths := rapid.StringMatching(`/[a\\ \t\n04é-]{0,12}`)
	proptest.Check(t, func(t *rapid.T) {
		want := Entry{paths.Draw(t, "root"), paths.Draw(t, "point"), "nfs4"}
		optional := rapid.SampledFrom([]string{"", "shared:1 ", "shared:1 master:2 "}).Draw(t, "optional")
		line := fmt.Sprintf("36 35 98:0 %s %s rw %s- nfs4  rw\n", escape(want.Root), escape(want.Point), optional)
		if got := parse(line); !slices.Equal(got, []Entry{want}) {
			t.Fatalf("%q gave %q", line, got)
		}
	})
}

func TestOwnTableHasProc(t *testing.T) {
	table, err := Read("/proc/self")
	if err != nil || !slices.Contains(table, Entry{"/", "/proc", "proc"}) {
		t.Errorf("got %v, %v", table, err)
	}
}

func TestBelow(t *testing.T) {
	for _, c := range []struct {
		dir, path, rest string
		ok              bool
	}{{"/a", "/a", "", true}, {"/a", "/a/b", "/b", true}, {"/a", "/ab", "", false}, {"/", "/a", "/a", true}, {"/", "/", "", true}, {"/a/b", "/a", "", false}} {
		if rest, ok := Below(c.dir, c.path); ok != c.ok || (ok && rest != c.rest) {
			t.Errorf("%+v: got %q, %v", c, rest, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("36 35 98:0 /a\\040b /c rw shared:1 - ext4 /dev/sda rw\n1 2 3 \\4 \\999 6 -")
	f.Fuzz(func(t *testing.T, text string) {
		if got := parse(text); len(got) > strings.Count(text, " - ") {
			t.Fatalf("made up entries: %q", got)
		}
	})
}
