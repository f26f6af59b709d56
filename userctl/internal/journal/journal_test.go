package journal

import (
	"bytes"
	"testing"

	"sagent/internal/hint"
)

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"version":1,"edits":[{"file":"passwd","name":"YQ==","after":"YTp4Cg=="}],"chores":[{"user":"a","fill":{"mode":448},"drop":["x"]}]}`))
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := decode(text, "journal")
		if err != nil {
			if hint.Of(err) == "" {
				t.Errorf("%v has no hint", err)
			}
			return
		}
		if again, err := decode(r.encode(), "journal"); err != nil || !bytes.Equal(again.encode(), r.encode()) {
			t.Errorf("%s does not read back: %v", r.encode(), err)
		}
	})
}
