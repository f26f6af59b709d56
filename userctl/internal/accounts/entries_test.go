package accounts

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

func someEntries(t *rapid.T) entries {
	e := entries{}
	for range rapid.IntRange(0, 5).Draw(t, "entries") {
		key := entryKey{rapid.SampledFrom([]string{"passwd", "subuid"}).Draw(t, "file"), rapid.StringMatching(`(end |[a-c é])*`).Draw(t, "name")}
		e[key] = ""
		for _, fields := range rapid.SliceOfN(rapid.StringMatching(`[^\n]{0,8}`), 0, 2).Draw(t, "lines") {
			e[key] += key.name + ":" + fields + "\n"
		}
	}
	return e
}

func TestABatchCountsOnlyOnceItsEndIsThere(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		first, second := someEntries(t), someEntries(t)
		lines := second.batch()
		cut := lines[:rapid.IntRange(0, len(lines)).Draw(t, "cut")]
		if got, err := decodeEntries(first.encode(7) + cut + "\n\n"); err != nil || got.generation != 7 || !maps.Equal(got.entries, first) || got.used != len(first.encode(7)) {
			t.Fatalf("got %+v, %v", got, err)
		}
		got, err := decodeEntries(first.encode(7) + lines + "end 8\n\n")
		if maps.Copy(first, second); err != nil || got.generation != 8 || !maps.Equal(got.entries, first) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func FuzzStoredAccounts(f *testing.F) {
	f.Add("set passwd a:x:1:\ndelete group b\nend 1\nset passwd a:y\n\n")
	f.Add("end -1\n")
	f.Fuzz(func(t *testing.T, body string) {
		file, err := decodeEntries(entriesHeader + body)
		if err != nil {
			return
		}
		if again, err := decodeEntries(file.entries.encode(file.generation)); err != nil || !maps.Equal(again.entries, file.entries) {
			t.Fatalf("got %+v and then %+v, %v", file, again, err)
		}
		for key, text := range file.entries {
			if text != "" && !strings.HasPrefix(text, key.name+":") {
				t.Fatalf("%q has the lines %q", key.name, text)
			}
		}
	})
}
