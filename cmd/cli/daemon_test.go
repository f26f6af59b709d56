package cli

import (
	"testing"
	"time"
)

func FuzzDuration(f *testing.F) {
	for _, text := range []string{"600", "10 Min", "1h30m", "90sec"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, again time.Duration
		if (duration{&first}).Set(text) != nil {
			return
		}
		if err := (duration{&again}).Set(first.String()); err != nil || again != first {
			t.Errorf("%v reads back as %v, %v", first, again, err)
		}
	})
}
