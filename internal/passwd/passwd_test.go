package passwd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func TestEntriesReadBack(t *testing.T) {
	word := rapid.StringMatching(`[a-z /"\\é]{1,8}`)
	proptest.Check(t, func(t *rapid.T) {
		e := Entry{word.Draw(t, "name"), int(rapid.Uint32().Draw(t, "uid")), int(rapid.Uint32().Draw(t, "gid")), word.Draw(t, "home"), word.Draw(t, "shell")}
		end := rapid.SampledFrom([]string{"", "\n", "\r\n"}).Draw(t, "end")
		if got := Parse(fmt.Sprintf("+::::::\n#a:x:1:1:::\n%s:x:%d:%d::%s:%s%s", e.Name, e.UID, e.GID, e.Home, e.Shell, end)); !slices.Equal(got, []Entry{e}) {
			t.Fatalf("got %v, want %v", got, e)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("alice:x:1000:1000::/home/alice:/bin/bash\n")
	f.Fuzz(func(t *testing.T, text string) {
		if entries := Parse(text); len(entries) > strings.Count(text, ":")/6 {
			t.Errorf("%d entries in %q", len(entries), text)
		}
	})
}
