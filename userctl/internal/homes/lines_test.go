package homes

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
	"sagent/userctl/internal/disk"
)

const otherKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAC b"

// checkInPlace holds for any file: an edit in place leaves the keys and records that a new file would have.
func checkInPlace(t interface{ Fatalf(string, ...any) }, dir, text string) {
	must := func(err error) {
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
	}
	root, err := disk.Open(dir, nil)
	must(err)
	defer root.Close()
	drop := Task{User: "a", UID: 7, Drop: []string{someFingerprint()}}
	swap := drop
	swap.Add, swap.Grant = []string{otherKey}, &Grant{Source: "s"}
	for task, edit := range map[*Task]func(*disk.File, Task) error{&drop: blankKeys, &swap: editInPlace} {
		must(os.WriteFile(dir+"/keys", []byte(text), 0o600))
		f, err := root.OpenFile("keys")
		must(err)
		must(edit(f, *task))
		f.Close()
		edited, err := os.ReadFile(dir + "/keys")
		must(err)
		got, want := parseKeyring(string(edited), grantPrefix("a", 7)), parseKeyring(editKeys(text, *task), grantPrefix("a", 7))
		if got.Find(someFingerprint()) != nil || !slices.Equal(got.order, want.order) || !maps.EqualFunc(got.Grants, want.Grants, slices.Equal) {
			t.Fatalf("%q became %q", text, edited)
		}
	}
}

func TestAnEditInPlaceEqualsANewFile(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "sagent-test-") //nolint:usetesting // a real disk's flushes would take all the time
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	pieces := []string{"\n", "\n", "\r", "\x00", " ", "#", "no-pty ", someKey, otherKey, grantPrefix("a", 7) + "t:", strings.Repeat(" ", 64<<10-40)}
	proptest.Check(t, func(t *rapid.T) {
		checkInPlace(t, dir, strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 14).Draw(t, "pieces"), ""))
	})
}

func FuzzEditInPlace(f *testing.F) {
	f.Add("no-pty " + someKey + "\x00x\r\n# sagent-keys 1 a:7:t:\n" + otherKey)
	f.Fuzz(func(t *testing.T, text string) { checkInPlace(t, t.TempDir(), text) })
}
